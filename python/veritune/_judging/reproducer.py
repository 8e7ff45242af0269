"""Calls a kernel on an input on which it failed, and exits with 1 for as long as it does.

Its argument names the kernel, as FILE.py:FUNCTION, MODULE:FUNCTION or 'PROGRAM {inputs} {outputs}'.
By default, that is the kernel that was judged.
"""

import base64
import importlib
import io
import json
import runpy
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

CALLS = 32  # since a failure may come and go


def run_command(command: str, settings: dict[str, Any], *inputs: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        given, wanted = f"{folder}/inputs.npz", f"{folder}/outputs.npz"
        np.savez(given, **dict(zip(settings["inputs"], inputs, strict=True)))
        words = [
            word.replace("{inputs}", given)
            .replace("{outputs}", wanted)
            .replace("{model}", settings["model"])
            for word in shlex.split(command)
        ]
        subprocess.run(words, check=True)
        with np.load(wanted) as outputs:
            return dict(outputs)


def find_kernel(place: str, settings: dict[str, Any]) -> Callable[..., Any]:
    if "{outputs}" in place:
        return partial(run_command, place, settings)
    source, _, name = place.rpartition(":")
    if not source:
        sys.exit(__doc__)
    is_file = source.endswith(".py")
    sys.path.insert(0, str(Path(source).parent) if is_file else "")
    names = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
    first, *rest = name.split(".")
    kernel: Callable[..., Any] = reduce(getattr, rest, names[first])
    return kernel


def read_inputs(case: Any, settings: dict[str, Any], kind: str) -> list[Any]:
    inputs = []
    for i, (dtype, shape) in enumerate(settings["inputs"].values()):
        content = case[f"{kind}{i}"].copy()
        if settings["devices"]:
            torch = importlib.import_module("torch")
            tensor = torch.from_numpy(content).view(getattr(torch, dtype))
            inputs.append(tensor.reshape(shape).to(settings["devices"][i]))
        else:
            library = np if hasattr(np, dtype) else importlib.import_module("ml_dtypes")
            inputs.append(content.view(getattr(library, dtype)).reshape(shape))
    return inputs


def values_of(tensor: Any) -> Any:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        tensor = tensor.double() if tensor.is_floating_point() else tensor
    array = np.asarray(tensor)
    return array if array.dtype.kind in "iub" else array.astype(float)


def complaint_about(own: Any, right: Any, limits: Any, allowed: float) -> str | None:
    if own.shape != right.shape:
        return f"has the shape {own.shape}, not {right.shape}"
    is_fine = (own == right) | np.isinf(limits) | ((own != own) & ~np.isfinite(right))
    gaps = abs(own.astype(float) - right) if right.dtype.kind == "f" else np.inf
    errors = np.where(is_fine, 0, np.where(np.isnan(gaps), np.inf, gaps))
    if (errors > limits).any():
        at = tuple(
            map(int, np.unravel_index(np.where(is_fine, 0, errors / limits).argmax(), own.shape))
        )
        count = (errors > limits).sum()
        return f"is off in {count} of its elements: {list(at)} is {own[at]}, not {right[at]}"
    if (length := np.linalg.norm(errors.reshape(-1))) > allowed:
        return f"is off by {length:.2g} in the L2 norm, where rounding explains {allowed:.2g}"
    return None


def failure_of(kernel: Callable[..., Any], case: Any, settings: dict[str, Any]) -> str | None:
    inputs, given = (read_inputs(case, settings, "input") for _ in range(2))
    if "earlier0" in case:
        inputs = read_inputs(case, settings, "earlier")
        kernel(*inputs)
        for place, values in zip(inputs, given, strict=True):
            place[...] = values
    # An output that is not written must not find a right answer in freed memory.
    [np.full(case["right0"].size * width, 0x7B, np.uint8) for width in (1, 2, 4, 8) * 4]
    result = kernel(*inputs)
    for name, after, before in zip(settings["inputs"], inputs, given, strict=True):
        if values_of(after).tobytes() != values_of(before).tobytes():
            return f"the input {name!r} has changed"
    if not isinstance(result, dict):
        outputs = result if isinstance(result, list | tuple) else [result]
        result = {f"arr_{i}": output for i, output in enumerate(outputs)}
    for i, (name, allowed) in enumerate(settings["outputs"].items()):
        own = values_of(result[name] if name in result else result[f"arr_{i}"])
        if (own.dtype.kind == "f") != (case[f"right{i}"].dtype.kind == "f"):
            return f"{name!r} has a dtype of another kind"
        right = case[f"right{i}"]
        if settings["nan_spreads"] and own.shape == right.shape:
            own = np.where(own != own, right, own)
        if complaint := complaint_about(own, right, case[f"limits{i}"], allowed):
            return f"{name!r} {complaint}"
    return None


def main() -> int:
    np.seterr(all="ignore")
    case = dict(np.load(io.BytesIO(base64.b64decode(CASE))))
    settings = json.loads(case["settings"].tobytes())
    kernel = find_kernel(sys.argv[1] if len(sys.argv) > 1 else settings["kernel"], settings)
    failure = next(filter(None, (failure_of(kernel, case, settings) for _ in range(CALLS))), None)
    print(failure or "The kernel is right on this input.")
    return int(failure is not None)


# An .npz of the inputs' bytes, the right outputs, and how far each element may be from them.
CASE = ""

if __name__ == "__main__":
    sys.exit(main())
