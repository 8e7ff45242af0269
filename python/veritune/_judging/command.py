"""The work of `veritune judge`."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from veritune._arguments import to_model
from veritune._errors import InputError
from veritune._judging.domain import Stated
from veritune._judging.judge import judge
from veritune._judging.script import require_script_path
from veritune._ports import to_ports

_FIELDS = "verdict cause mantissa_bits probe summary evidence next_step coverage"


def _read_examples(path: str) -> Any:
    try:
        loaded = np.load(path)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (EOFError, OSError, ValueError, zipfile.BadZipFile) as error:
        reason = (
            error.strerror if isinstance(error, OSError) else "it is no .npz or .npy of numbers"
        )
        raise InputError(f"cannot read {path!r}: {reason}") from None


def _parse_domains(texts: list[str], reference: str) -> dict[str | int, Stated]:
    domains: dict[str | int, Stated] = {}
    if "finite" in texts:
        ports = to_ports(to_model(reference).inputs)
        domains = {port.name: "finite" for port in ports if not port.is_optional}
    for text in (text for text in texts if text != "finite"):
        name, _, stated = text.rpartition("=")
        try:
            is_word = stated in ("finite", "example")
            low, high = (0, 0) if is_word else map(float, stated.split(".."))
        except ValueError:
            name = ""
        if not name:
            raise InputError(
                f"--domain {text!r} is not of the form NAME=0..1, NAME=example or finite"
            )
        domains[name] = stated if is_word else (low, high)
    return domains


def run_judge(request: dict[str, Any], as_json: bool) -> int:
    reference, script = request["reference"], request["script"]
    if script:
        require_script_path(Path(script))
    shapes = [
        {name: [range(low, high + 1) for low, high in ends] for name, ends in variant.items()}
        for variant in request["shapes"]
    ]
    judgement = judge(
        request["kernel"],
        reference,
        next(map(_read_examples, request["inputs"]), None),
        shapes=shapes,
        domain=_parse_domains(request["domain"], reference),
        seed=request["seed"],
        time_limit=request.get("time_limit"),
    )
    fields = {name: getattr(judgement, name) for name in _FIELDS.split()}
    text = str(judgement)
    if script and judgement.inputs is not None:
        judgement.save_script(script)
        fields["script"], text = script, f"{text}\nwrote {script}"
    print(json.dumps(fields, indent=2) if as_json else text)
    return 0 if judgement else 1
