"""Makes the script that reproduces a failure: `reproducer.py`, with the case written into it."""

import base64
import io
import json
import sys
import textwrap
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from veritune._errors import InputError
from veritune._frameworks.examples import Arrays, resized
from veritune._judging.failure import Failure
from veritune._judging.kernels import Kernel

_FIRST_LINES = "#!/usr/bin/env python3\n# Veritune's judge wrote this script, and found:\n"


def _place_of(kernel: Kernel) -> str:
    """Where the script finds the kernel, or nothing if it has no name."""
    if isinstance(kernel, str):
        return kernel if "{outputs}" in kernel else ""
    module = sys.modules.get(getattr(kernel, "__module__", None) or "")
    name = getattr(kernel, "__qualname__", "")
    try:
        if module is None or attrgetter(name)(module) is not kernel:
            return ""
    except AttributeError:
        return ""
    file = getattr(module, "__file__", None)
    if "." in module.__name__ or not file or file.endswith("__init__.py"):
        return f"{module.__name__}:{name}"
    return f"{Path(file).absolute()}:{name}"


def script_of(kernel: Kernel, failure: Failure, earlier: Arrays | None, report: str) -> str:
    """It first calls the kernel on the `earlier` inputs, which may be what goes stale."""
    trial = failure.trial
    devices = trial.reference.devices
    settings: dict[str, Any] = {
        "kernel": _place_of(kernel),
        "model": trial.reference.path,
        "inputs": {name: [it.dtype.name, it.shape] for name, it in trial.inputs.items()},
        "devices": devices and [str(it) for it in devices.values()],
        "nan_spreads": trial.nan_rule == "spreads",
        "outputs": {name: it.allowed * it.scale for name, it in trial.expected.items()},
    }
    before = {name: resized(it, trial.inputs[name].shape) for name, it in (earlier or {}).items()}
    arrays = {"settings": np.frombuffer(json.dumps(settings).encode(), np.uint8)}
    for kind, inputs in (("input", trial.inputs), ("earlier", before)):
        arrays |= {
            f"{kind}{i}": it.reshape(-1).view(np.uint8) for i, it in enumerate(inputs.values())
        }
    for i, it in enumerate(trial.expected.values()):
        arrays |= {f"right{i}": it.right, f"limits{i}": it.limits}
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)  # type: ignore[arg-type]
    case = base64.encodebytes(packed.getvalue()).decode()
    printable = "".join(it if it.isprintable() or it == "\n" else "?" for it in report)
    program = Path(__file__).with_name("reproducer.py").read_text(encoding="utf-8")
    comment = textwrap.indent(printable, "# ", lambda _: True)
    return f"{_FIRST_LINES}{comment}\n" + program.replace('CASE = ""', f'CASE = """\n{case}"""')


def require_script_path(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(len(_FIRST_LINES))
    except FileNotFoundError:
        if not path.absolute().parent.is_dir():
            raise InputError(f"cannot write {str(path)!r}: its folder does not exist") from None
        return
    except OSError as error:
        raise InputError(f"cannot write {str(path)!r}: {error.strerror}") from None
    if start and start != _FIRST_LINES.encode():
        raise InputError(f"{str(path)!r} exists, and is not a script of the judge's")


def write_script(path: Path, script: str) -> None:
    require_script_path(path)
    try:
        path.write_text(script, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {str(path)!r}: {error.strerror}") from None
