"""Tune under a driver that gets a third of all kernels wrong, and judge what comes out.

faults.py MODEL.onnx [--trials 35 300] [--seeds 1 2 3 4 5] [--blind]

It needs what `make test` builds. With --blind it runs a Veritune whose check the linker has cut
out. It exits with 1 if any result is more than 3e-5 from ONNX Runtime's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

BUILT = Path(__file__).parents[1] / "build/release/tests"
LAYER = BUILT / "libfaulty_driver.so"
BLIND = BUILT / "blind/veritune"
LIMIT = 3e-5


@dataclass(frozen=True)
class Outcome:
    distance: float
    tuning: dict[str, Any]
    steps_on_cpu: int
    shipped_faults: set[str]


def faulty(seed: int, share: float = 1 / 3, **settings: object) -> dict[str, str]:
    """The variables that put the layer over the driver; its settings.h lists the settings."""
    if not LAYER.exists():
        raise FileNotFoundError(f"{LAYER} is missing; `make test` builds it")
    named = {"seed": seed, "share": share, **settings}
    variables = {f"FAULTY_{name.upper()}": str(value) for name, value in named.items()}
    return {"OPENCL_LAYERS": str(LAYER), **variables}


def tune_and_run(
    model: Path, trials: int, seed: int, folder: Path, program: Path | str = "veritune"
) -> Outcome:
    def call(*words: object, **settings: object) -> dict[str, Any]:
        command = [str(word) for word in (program, *words, "--json")]
        result = subprocess.run(
            command,
            env=os.environ | faulty(seed, 1 / 3, **settings),
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(result.stderr)
        return dict(json.loads(result.stdout))

    session = onnxruntime.InferenceSession(model)
    random = np.random.default_rng(seed)
    inputs = {x.name: random.standard_normal(x.shape, np.float32) for x in session.get_inputs()}
    np.savez(folder / "in.npz", allow_pickle=False, **inputs)
    artifact = folder / "tuned.vtm"
    device = ["--target", "opencl", "--device", "pocl", "--db", folder / "records.db"]
    effort = ["--trials", trials, "--seed", seed, "--time-limit", "1s", "--shrink", "2s"]
    tuning = call("tune", model, "-o", artifact, *device, *effort)
    files = ["--inputs", folder / "in.npz", "--output", folder / "out.npz"]
    call("run", artifact, *files, *device, log=folder / "log.txt")
    faults = set((folder / "log.txt").read_text().split()) - {"launch", "read", "write"}

    actual = np.load(folder / "out.npz")[session.get_outputs()[0].name].astype(np.float64)
    expected = session.run(None, inputs)[0]
    distance = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    on_cpu = [step for step in call("inspect", artifact)["steps"] if step["target"] == "cpu"]
    return Outcome(np.inf if np.isnan(distance) else distance, tuning, len(on_cpu), faults)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--trials", type=int, nargs="+", default=[35, 300])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--blind", action="store_true")
    arguments = parser.parse_args()
    worst = 0.0
    for trials in arguments.trials:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                program = BLIND if arguments.blind else "veritune"
                outcome = tune_and_run(arguments.model, trials, seed, Path(folder), program)
            worst = max(worst, outcome.distance)
            tuning = outcome.tuning
            print(
                f"seed {seed}, {tuning['trials']} trials in {tuning['seconds']:.0f} s: "
                f"distance {outcome.distance:.1e}, kernel time {tuning['latency_ms']:.2f} ms, "
                f"{outcome.steps_on_cpu} steps on the CPU, "
                f"faults shipped {sorted(outcome.shipped_faults)}, "
                f"{len(tuning['reproducers'])} reproducers, rejected {tuning['rejected']}",
                flush=True,
            )
    sys.exit(0 if worst <= LIMIT else 1)


if __name__ == "__main__":
    main()
