"""From messages to tokens, and from tokens to text."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from veritune._decoding.folder import Folder, read_text
from veritune._errors import InputError, UnsupportedError

try:
    import jinja2
    import jinja2.sandbox
    from tokenizers import Tokenizer
except ImportError as missing:
    raise UnsupportedError(
        f"text needs the package {missing.name}: pip install 'veritune[generate]'"
    ) from None

Messages = Sequence[Mapping[str, Any]]


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


class Text:
    def __init__(self, folder: Folder) -> None:
        path = folder.path / "tokenizer.json"
        try:
            self._tokenizer = Tokenizer.from_str(read_text(path)).compile()
        except ValueError as error:
            raise InputError(f"{str(path)!r} is no tokenizer: {error}") from None
        self._template = folder.chat_template
        self._named = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in folder.tokenizer_config.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        added = self._tokenizer.added_tokens
        self._special = {token.content: n for n, token in added.items() if token.special}
        longest_first = sorted(self._special, key=len, reverse=True)
        self._any_special = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        end = self._tokenizer.token_to_id(self._named.get("eos_token") or "")
        self.stop_tokens = folder.stop_tokens | ({end} if end is not None else set())

    def token(self, name: str) -> int:
        number = self._tokenizer.token_to_id(name)
        if number is None:
            raise InputError(f"{name!r} is not one of the model's tokens")
        return number

    def encode(self, prompt: str | Messages, raw: bool) -> list[int]:
        """A string is one message of a user's, unless it is `raw` or there is no template."""
        if isinstance(prompt, str) and (raw or self._template is None):
            return self._ids(prompt, add_special_tokens=True)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not isinstance(messages, Sequence) or not all(isinstance(m, Mapping) for m in messages):
            raise InputError(f"a prompt is a string or a list of messages, not {prompt!r:.60}")
        # A special token that a message spells stays text, or it could end its turn.
        mark = secrets.token_hex(16)
        rendered = self._rendered(self._marked(messages, mark))
        if mark not in rendered:
            return self._ids(rendered)
        ids = []
        for piece in filter(None, self._any_special.split(rendered)):
            if piece in self._special:
                ids.append(self._special[piece])
            else:
                ids += self._ids(piece.replace(mark, ""), encode_special_tokens=True)
        return ids

    def decode(self, ids: Iterable[int], context: Sequence[int]) -> Iterator[str]:
        """A character whose bytes span several tokens comes with the last of them."""
        stream = self._tokenizer.decode_stream(context, skip_special_tokens=True)
        for token in ids:
            if text := stream.step(token):
                yield text

    def _ids(self, text: str, add_special_tokens: bool = False, **options: bool) -> list[int]:
        try:
            encoding = self._tokenizer.encode(
                text,
                add_special_tokens=add_special_tokens,
                padding=None,
                truncation=None,
                **options,
            )
        except (UnicodeError, TypeError):
            raise InputError(f"the prompt is not valid Unicode: {text!r:.60}") from None
        return list(encoding.ids)

    def _marked(self, value: Any, mark: str) -> Any:
        if isinstance(value, str):
            return self._any_special.sub(lambda it: it[0][:1] + mark + it[0][1:], value)
        if isinstance(value, Mapping):
            return {key: self._marked(item, mark) for key, item in value.items()}
        return [self._marked(it, mark) for it in value] if isinstance(value, Sequence) else value

    def _rendered(self, messages: Messages) -> str:
        if self._template is None:
            raise InputError("the model has no chat template, so its prompt must be a string")
        # The template comes with the model, and must not reach Python's objects.
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        helpers = {"raise_exception": _refuse, "strftime_now": datetime.now().strftime}
        # These tags only mark what training looks at.
        source = re.sub(r"{%-?\s*(end)?generation\s*-?%}", "", self._template)
        try:
            template = sandbox.from_string(source, helpers)
            return template.render(messages=messages, add_generation_prompt=True, **self._named)
        except (jinja2.TemplateError, TypeError) as error:
            raise InputError(f"the chat template fails on these messages: {error}") from None
