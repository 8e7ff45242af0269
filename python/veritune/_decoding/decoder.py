from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from veritune import _core
from veritune._arguments import PathLike, to_count, to_model, to_options, to_path
from veritune._decoding.divergence import Divergence, Feed, Subject, follow
from veritune._decoding.folder import Folder
from veritune._decoding.sampling import Sampler
from veritune._decoding.steps import Steps
from veritune._errors import InputError, UnsupportedError
from veritune._module import Module
from veritune._ports import arrays_from

if TYPE_CHECKING:
    from veritune._decoding.text import Text

# No piece sees the keys of a later one, so attention skips most of what a causal mask hides.
_LONGEST_PIECE = 96


class Decoder:
    """A language model with its cache, its tokenizer and its chat template.

    Args:
        folder: As Hugging Face's exporters or GenAI's builder write it, or an ONNX file in it.
        reproducible: A token's logits then have the same bits however the tokens were cut into
            calls, and with any threads. It is the default on the CPU.

    The other arguments are those of `compile`. One thread uses a decoder at a time.
    """

    def __init__(
        self,
        folder: PathLike,
        target: str = "cpu",
        threads: int | None = None,
        db: PathLike | None = None,
        strict: bool = False,
        *,
        device: str | None = None,
        reproducers: PathLike | None = None,
        winograd: bool = True,
        reproducible: bool | None = None,
        triple: str | None = None,
        cpu: str | None = None,
    ) -> None:
        self._folder = Folder(to_path("folder", folder))
        is_fixed = target == "cpu" if reproducible is None else reproducible
        options = to_options(
            target, threads, db, strict, device, reproducers, winograd, is_fixed, triple, cpu
        )
        options.consumes_weights = True
        module = Module(_core.compile(to_model(self._folder.model), [], options))
        logits = module.outputs.get("logits")
        if logits is None:
            raise UnsupportedError(f"{str(self._folder.model)!r} has no output named 'logits'")
        shape = logits.shape
        self._state = module.state(last=() if shape and len(shape) == 2 else "logits")
        carried = set(self._state.carried.values())
        self._steps = Steps({n: it for n, it in module.inputs.items() if n not in carried})
        size = shape[-1] if shape else None
        self._vocabulary = size if isinstance(size, int) else None
        self._limit = self._folder.context_length
        self._tokens: list[int] = []

    @property
    def tokens(self) -> list[int]:
        """Those that its cache holds."""
        return list(self._tokens)

    @property
    def context_length(self) -> int | None:
        """The most tokens that the model takes, if its folder says."""
        return self._limit

    def feed(self, tokens: Iterable[int]) -> NDArray[Any]:
        """Append tokens, and return the last one's logits. A call that fails appends none."""
        ids = self._checked(tokens, len(self._tokens))
        before = len(self._tokens)
        try:
            for start in range(0, len(ids), _LONGEST_PIECE):
                piece = ids[start : start + _LONGEST_PIECE]
                outputs = self._state.run(self._steps.inputs(piece, len(self._tokens)))
                self._tokens += piece
        except BaseException:
            # Ctrl-C may also have come between a run's end and its record.
            if len(self._tokens) > before or self._state.length > before:
                self._rewind(before)
            raise
        logits: NDArray[Any] = outputs["logits"].reshape(-1, outputs["logits"].shape[-1])[-1]
        return logits

    def truncate(self, length: int) -> None:
        """Keep only that many of its tokens."""
        if to_count("length", length) > len(self._tokens):
            raise InputError(f"{len(self._tokens)} tokens cannot be truncated to {length}")
        if length < len(self._tokens):
            self._rewind(length)

    def reset(self) -> None:
        """Forget all tokens."""
        self._state.reset()
        self._tokens.clear()

    def encode(self, prompt: str | Sequence[Mapping[str, Any]], *, raw: bool = False) -> list[int]:
        """The tokens that `generate` makes of a prompt."""
        return self._text.encode(prompt, raw)

    def generate(
        self,
        prompt: str | Sequence[Mapping[str, Any]],
        max_tokens: int = 256,
        *,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float = 1,
        seed: int | None = None,
        stop: Iterable[int | str] = (),
        raw: bool = False,
    ) -> Iterator[str]:
        """Yield the answer's text as it is made. It needs the extra `veritune[generate]`.

        Each call stands alone, but what its prompt shares with the cache is not computed again.

        Args:
            prompt: A user's message, or a whole chat as dicts with "role" and "content".
            max_tokens: The most to generate.
            temperature: 0 takes the likeliest token, and anything more samples.
            top_k: Sample among that many of the likeliest tokens.
            top_p: And among the likeliest that make up this share of the probability.
            seed: Makes sampling repeatable.
            stop: Tokens that end the answer, beside the model's own.
            raw: Continue a string as it is, with no chat template.
        """
        sample = Sampler(temperature, top_k, top_p, seed)
        text = self._text
        ends = text.stop_tokens | {
            text.token(it) if isinstance(it, str) else to_count("a stop token", it)
            for it in ([stop] if isinstance(stop, str | int) else stop)
        }
        ids = self._checked(text.encode(prompt, raw), 0)
        made = self._continuation(ids, to_count("max_tokens", max_tokens), sample)
        return text.decode(takewhile(lambda token: token not in ends, made), ids)

    def diagnose(
        self,
        prompt: str | Sequence[Mapping[str, Any]] | Sequence[int],
        other: str | Feed = "onnxruntime",
        max_tokens: int = 64,
    ) -> Divergence:
        """Decode greedily beside another runtime, and judge the first token that differs.

        Args:
            prompt: As for `generate`, or its tokens. It replaces those in the cache.
            other: "onnxruntime", or a function that works as `feed` does, from an empty cache.
            max_tokens: How many tokens to follow.
        """
        if other != "onnxruntime" and not callable(other):
            raise InputError(f"other must be 'onnxruntime' or a function, not {other!r:.60}")
        given: Any = prompt
        is_text = isinstance(given, str) or any(isinstance(it, Mapping) for it in given)
        ids = self._checked(self.encode(given) if is_text else given, 0)
        empty = arrays_from(self._state._native.first_tensors())
        subject = Subject(self._folder.model, self._steps, self._state.carried, empty)
        self.reset()
        theirs = other if callable(other) else subject.in_onnxruntime()
        return follow(subject, self.feed, theirs, ids, to_count("max_tokens", max_tokens))

    def save(self, path: PathLike) -> None:
        """Write the model as a .vtm artifact that runs in a state, also from C."""
        if not self._tokens:
            self.feed([0, 0])
            self.reset()
        self._state.save(path)

    @cached_property
    def _text(self) -> "Text":
        from veritune._decoding.text import Text  # it needs the extra

        return Text(self._folder)

    def _checked(self, tokens: Iterable[int], past: int) -> list[int]:
        if not isinstance(tokens, Iterable) or isinstance(tokens, str | bytes):
            raise InputError(f"tokens must be a list of numbers, not {tokens!r:.60}")
        ids = [to_count("a token", token) for token in tokens]
        if not ids:
            raise InputError("there are no tokens to feed")
        if self._vocabulary is not None and max(ids) >= self._vocabulary:
            raise InputError(f"there is no token {max(ids)}: the model has {self._vocabulary}")
        if self._limit is not None and past + len(ids) > self._limit:
            raise InputError(
                f"a context of {past + len(ids)} tokens is past the model's limit of {self._limit}"
            )
        return ids

    def _rewind(self, length: int) -> None:
        kept = self._tokens[:length]
        if self._state.length >= len(self._tokens):
            with suppress(InputError):
                self._state.truncate(length)
                self._tokens = kept
                return
        # A recurrent model, or one whose window has moved on, can only start again.
        self.reset()
        if kept:
            self.feed(kept)

    def _continuation(self, ids: list[int], count: int, sample: Sampler) -> Iterator[int]:
        context = list(ids)
        for _ in range(count):
            # Another call may have used the cache since the last token.
            shared = len(context) - 1
            if self._tokens[:shared] != context[:shared]:
                pairs = zip(self._tokens, context, strict=False)
                shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            self.truncate(shared)
            context.append(sample(self.feed(context[shared:])))
            yield context[-1]
