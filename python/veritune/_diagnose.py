import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from veritune import _core, _notebook
from veritune._arguments import (
    Examples,
    Model,
    PathLike,
    name_of,
    to_absolute_path,
    to_count,
    to_options,
    to_path,
    to_text,
)
from veritune._errors import InputError
from veritune._frameworks import coded_inputs, open_with_inputs
from veritune._ports import to_ports
from veritune._suspects import Result, Runner, result_bits, runner_source, to_running


@dataclass(frozen=True)
class Reading:
    """How far one tensor of a result is from the reference.

    `error` is its distance, `noise` is what rounding gives, and `allowed` is the tolerance. All
    three are relative, in the L2 norm. `pattern` says where the error lies, such as at a border.
    """

    tensor: str
    node: str | None
    verdict: str
    error: float
    noise: float
    allowed: float
    pattern: str | None


@dataclass(frozen=True)
class Judgement:
    """The verdict on one result, with its evidence. docs/diagnose.md defines the fields."""

    verdict: str
    mantissa_bits: int | None
    tensor: str | None
    cause: str | None
    summary: str
    evidence: list[str]
    next_step: str | None
    faulty_nodes: list[str]
    outputs: list[Reading]
    layers: list[Reading]


def to_judgement(fields: dict[str, Any]) -> Judgement:
    for kind in ("outputs", "layers"):
        # JSON has no infinity.
        errors = [{"error": inf} if each["error"] is None else {} for each in fields[kind]]
        fields[kind] = [Reading(**a | b) for a, b in zip(fields[kind], errors, strict=True)]
    return Judgement(**fields)


class Diagnosis(Mapping[str, Judgement]):
    """Judgements by label. It prints as `veritune diagnose` does, and a notebook shows its page."""

    def __init__(self, results: dict[str, Judgement], text: str, page: str) -> None:
        self.results = results
        self._text = text
        self._page = page

    @property
    def correct(self) -> bool:
        """Whether every verdict is "correct"."""
        return all(judgement.verdict == "correct" for judgement in self.results.values())

    def save_report(self, path: PathLike) -> None:
        """Write one HTML page, which needs no network. It replaces only an earlier report."""
        _core.write_page(to_path("path", path), self._page)

    def __getitem__(self, label: str) -> Judgement:
        return self.results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __bool__(self) -> bool:
        """As `correct`, so that `assert diagnose(...)` can fail."""
        return self.correct

    def __repr__(self) -> str:
        return self._text.rstrip("\n")

    def _repr_html_(self) -> str:
        return _notebook.frame(self._page)


@dataclass(frozen=True)
class Reduction:
    """What `reduce` has left in `folder`. It is not `complete` if it ran out of calls."""

    folder: Path
    nodes: int
    input_elements: int
    weight_elements: int
    calls: int
    complete: bool
    finding: Judgement

    def _repr_html_(self) -> str:
        finding = self.finding
        rows = [
            ("Verdict", f"{finding.verdict}: {finding.summary}"),
            *(("Evidence", line) for line in finding.evidence),
            ("Nodes", self.nodes),
            ("Input elements", self.input_elements),
            ("Weight elements", self.weight_elements),
            ("Runs", self.calls if self.complete else f"{self.calls}, too few to finish"),
            ("Folder", self.folder),
        ]
        return _notebook.table("Reduction", rows)


def diagnose(
    model: Model,
    inputs: Examples,
    results: Mapping[str, Result | Runner | os.PathLike[str]],
    *,
    time_limit: float | None = None,
    threads: int | None = None,
    db: PathLike | None = None,
    device: str | None = None,
) -> Diagnosis:
    """Judge results against the float64 reference, and say who is wrong, where and why.

    Args:
        model: Whatever `compile` takes. A framework's model is judged by its exported graph.
        inputs: What every result was meant to be the answer to: a dict by name, a tuple in
            order, or a lone array or tensor.
        results: By a label of your choice, each of these:
            a dict of the outputs, and of any intermediate tensors, by their ONNX names;
            a list of the outputs, or the lone one; the path of an .npz or .npy file;
            a target's name, "onnxruntime", "openvino" or "tvm";
            a command with {model}, {inputs} and {outputs};
            a function of `(model_path, inputs)`, or of `inputs` alone, that returns a result.
            Whatever takes the model is also run on parts of it, to locate a fault.
        time_limit: Seconds after which a runner counts as hanging. By default a command has 300,
            and a function has no limit; with one, it is called on another thread.
        threads: As in `compile`. It applies to Veritune's own targets, as do the next two.
        db: As in `compile`.
        device: As in `compile`.
    """
    if not isinstance(results, Mapping):
        raise InputError(f"results must be a dict by label, not {type(results).__name__}")
    source, given = open_with_inputs(model, inputs)
    outputs = to_ports(source.outputs)
    names = [port.name for port in outputs]
    running = to_running(to_options("cpu", threads, db, False, device, None), time_limit)
    sources = {}
    for label, result in results.items():
        is_file = (
            isinstance(result, str) and result.endswith((".npz", ".npy")) and "{" not in result
        )
        if isinstance(result, os.PathLike) or (is_file and isinstance(result, str)):
            sources[to_text(label)] = source.read_result(to_path("a result", result))
        elif isinstance(result, str) or callable(result):
            sources[to_text(label)] = runner_source(
                result, outputs, coded_inputs(source, inputs), time_limit
            )
        else:
            sources[to_text(label)] = result_bits(result, names, outputs)
    fields, text, page = _core.diagnose(source, given, sources, running, name_of(model))
    judgements = {label: to_judgement(it) for label, it in json.loads(fields)["results"].items()}
    return Diagnosis(judgements, text, page)


def reduce(
    model: Model,
    inputs: Examples,
    folder: PathLike,
    *,
    runner: Runner | None = None,
    calls: int | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    db: PathLike | None = None,
    device: str | None = None,
) -> Reduction:
    """Shrink a model for as long as `runner` shows the same fault, in at most `calls` runs.

    Without a runner, it follows the first result that ONNX leaves open. `folder` gets model.onnx,
    inputs.npz, expected.npz, actual.npz and report.md, also after Ctrl-C. The other arguments are
    those of `diagnose`.
    """
    source, given = open_with_inputs(model, inputs)
    path = to_path("folder", folder)
    running = to_running(to_options("cpu", threads, db, False, device, None), time_limit)
    fields = json.loads(
        _core.reduce(
            source,
            given,
            None
            if runner is None
            else runner_source(runner, to_ports(source.outputs), {}, time_limit),
            running,
            to_absolute_path("folder", path),
            None if calls is None else to_count("calls", calls),
        )
    )
    del fields["original"]
    return Reduction(folder=path, finding=to_judgement(fields.pop("finding")), **fields)
