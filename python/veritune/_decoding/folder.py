"""What Hugging Face's exporters and GenAI's builder write beside a decoder."""

import json
from pathlib import Path
from typing import Any

from veritune._errors import InputError

_USUAL_FILES = ("model.onnx", "onnx/model.onnx", "decoder_model_merged.onnx")
_NO_LIMIT = 10**9  # tokenizers write a huge number for none


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {str(path)!r}: {error}") from None


def _settings(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        settings = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{str(path)!r} is not JSON: {error}") from None
    return settings if isinstance(settings, dict) else {}


def _section(settings: dict[str, Any], key: str) -> dict[str, Any]:
    section = settings.get(key)
    return section if isinstance(section, dict) else {}


class Folder:
    """From the folder, or from one of several models in it or in its subfolder "onnx"."""

    def __init__(self, given: Path) -> None:
        if not given.exists():
            raise InputError(f"there is no folder {str(given)!r}")
        self.path = given.absolute() if given.is_dir() else given.absolute().parent
        if self.path.name == "onnx" and not (self.path / "tokenizer.json").exists():
            self.path = self.path.parent
        self._genai = _section(_settings(self.path / "genai_config.json"), "model")
        self._config = _settings(self.path / "config.json")
        self._generation = _settings(self.path / "generation_config.json")
        self.tokenizer_config = _settings(self.path / "tokenizer_config.json")
        self.model = given.absolute() if given.is_file() else self._find_model()

    def _find_model(self) -> Path:
        named = _section(self._genai, "decoder").get("filename")
        for name in [str(named)] if named else _USUAL_FILES:
            if (self.path / name).is_file():
                return self.path / name
        raise InputError(
            f"{str(self.path)!r} has no {named or _USUAL_FILES[0]}; give the path of the model"
        )

    @property
    def context_length(self) -> int | None:
        limits = (
            self._genai.get("context_length"),
            self._config.get("max_position_embeddings"),
            self._config.get("n_positions"),
            self.tokenizer_config.get("model_max_length"),
        )
        return next((n for n in limits if isinstance(n, int) and 0 < n < _NO_LIMIT), None)

    @property
    def stop_tokens(self) -> set[int]:
        given = (it.get("eos_token_id") for it in (self._genai, self._generation, self._config))
        ids = (n for it in given for n in (it if isinstance(it, list) else [it]))
        return {n for n in ids if isinstance(n, int)}

    @property
    def chat_template(self) -> str | None:
        if (own := self.path / "chat_template.jinja").exists():
            return read_text(own)
        template = self.tokenizer_config.get("chat_template")
        if isinstance(template, list):
            template = {it.get("name"): it.get("template") for it in template}.get("default")
        return template if isinstance(template, str) else None
