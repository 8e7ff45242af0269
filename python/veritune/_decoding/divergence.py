"""Where two runtimes first decode a different token, and whether either is at fault."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veritune._arguments import to_model
from veritune._compile import reference
from veritune._decoding.steps import Steps
from veritune._diagnose import Diagnosis, diagnose
from veritune._errors import InputError, UnsupportedError

Feed = Callable[[list[int]], ArrayLike]


@dataclass(frozen=True)
class Divergence:
    """What `Decoder.diagnose` has found.

    Attributes:
        verdict: "same" if no token differs, "near-tie" if rounding explains the first that does,
            "fault" if it does not, or "inconclusive".
        agreed: The tokens that both generated before it.
        tokens: What each runtime chose there, by "veritune" and "other".
        at_fault: Those of the two whose logits are wrong, or of reduced precision.
        diagnosis: The judgement of each one's logits for that token, with its evidence.
    """

    verdict: str
    agreed: list[int]
    tokens: dict[str, int]
    at_fault: list[str]
    diagnosis: Diagnosis | None


@dataclass(frozen=True)
class Subject:
    """A decoder's model, and what it takes to run that with no state."""

    path: Path
    steps: Steps
    carried: Mapping[str, str]
    empty: Mapping[str, NDArray[Any]]

    def in_onnxruntime(self) -> Feed:
        try:
            import onnxruntime
        except ImportError:
            raise UnsupportedError("it needs its package: pip install onnxruntime") from None
        session = onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
        past, length = dict(self.empty), 0

        def feed(ids: list[int]) -> ArrayLike:
            nonlocal length
            inputs = self.steps.inputs(ids, length) | past
            logits, *present = session.run(["logits", *self.carried], inputs)
            past.update(zip(self.carried.values(), present, strict=True))
            length += len(ids)
            return np.asarray(logits[0, -1])

        return feed

    def judged(self, context: Sequence[int], logits: Mapping[str, NDArray[Any]]) -> Diagnosis:
        """The past comes from the reference, since a fault may lie in either runtime's."""
        model, past = to_model(self.path), dict(self.empty)
        if earlier := context[:-1]:
            inputs = self.steps.inputs(earlier, 0) | past
            present = reference(model.with_outputs(list(self.carried)), inputs)
            past = {name: present[output] for output, name in self.carried.items()}
        inputs = self.steps.inputs(context[-1:], len(earlier)) | past
        results = {label: {"logits": own.reshape(1, 1, -1)} for label, own in logits.items()}
        return diagnose(model.with_outputs(["logits"]), inputs, results)


def follow(subject: Subject, ours: Feed, other: Feed, prompt: list[int], count: int) -> Divergence:
    context, fresh = list(prompt), prompt
    for _ in range(count):
        own = np.asarray(ours(list(fresh)))
        logits = {"veritune": own, "other": np.asarray(other(list(fresh)), own.dtype).reshape(-1)}
        if logits["other"].shape != own.shape:
            raise InputError(
                f"the other runtime gives {logits['other'].size} logits, not {own.size}"
            )
        tokens = {label: int(np.argmax(it)) for label, it in logits.items()}
        if tokens["veritune"] != tokens["other"]:
            diagnosis = subject.judged(context, logits)
            faults = ("wrong", "reduced-precision")
            at_fault = [label for label, it in diagnosis.items() if it.verdict in faults]
            are_right = all(it.verdict in ("correct", "unstable") for it in diagnosis.values())
            verdict = "fault" if at_fault else "near-tie" if are_right else "inconclusive"
            return Divergence(verdict, context[len(prompt) :], tokens, at_fault, diagnosis)
        fresh = [tokens["veritune"]]
        context += fresh
    return Divergence("same", context[len(prompt) :], {}, [], None)
