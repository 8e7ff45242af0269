"""How many cores a model's kernels can keep busy: parallelism.py MODEL.onnx...

A model of fixed shapes is compiled for 2, 8 and 16 threads, and timed on one thread. Each
kernel's tasks are about equal, so N cores would need ceil(tasks / N) / tasks of its time. That
leaves out what cores lose to each other in memory and in waiting, so it is an upper bound.
"""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import veritune


def kernels_of(model: Path, threads: int) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        artifact, db = Path(folder, "model.vtm"), Path(folder, "records.db")
        veritune.compile(model, threads=threads, db=db).save(artifact)
        command = ["veritune", "bench", str(artifact), "--threads", "1", "--db", str(db), "--json"]
        kernels = json.loads(subprocess.check_output(command))["kernels"]
    return [kernel for kernel in kernels if kernel["tasks"] > 0]


def span(kernels: list[dict[str, Any]], cores: int) -> float:
    return float(sum(it["ms"] * math.ceil(it["tasks"] / cores) / it["tasks"] for it in kernels))


def main(models: list[Path]) -> None:
    print("| Model | 8 cores | 16 cores | In few tasks | 16 cores, compiled for 2 |")
    print("|---|--:|--:|--:|--:|")
    for model in models:
        two, eight, sixteen = (kernels_of(model, threads) for threads in (2, 8, 16))
        narrow = [kernel for kernel in sixteen if kernel["tasks"] < 16]
        alone = span(two, 1)
        print(
            f"| {model.stem} | {alone / span(eight, 8):.1f} | {alone / span(sixteen, 16):.1f} "
            f"| {span(narrow, 16) / span(sixteen, 16):.0%} | {alone / span(two, 16):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main([Path(name) for name in sys.argv[1:]])
