"""What running a model costs besides its latency, with two threads, as a Markdown table.

Peak resident memory is of a Python process that loads the model and runs it, against one with ONNX
Runtime. The other columns are ratios of Veritune's times, taken in turns.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import veritune
from engines import THREADS, Feeds, Runner, open_onnxruntime, open_veritune
from speed import sample

# It imports no more than its engine needs. The high-water mark starts afresh at exec.
MEASURE_PEAK = """
import sys, numpy, engines
run = getattr(engines, sys.argv[1])(sys.argv[2], int(sys.argv[4]))
for _ in range(5): run(dict(numpy.load(sys.argv[3])))
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def peak_megabytes(opener: Callable[[Path, int], Runner], model: Path, inputs: Path) -> float:
    words = [opener.__name__, str(model.absolute()), str(inputs), str(THREADS)]
    command = [sys.executable, "-c", MEASURE_PEAK, *words]
    return int(subprocess.check_output(command, cwd=Path(__file__).parent)) / 1024


def latency(run: Runner, feeds: Feeds) -> float:
    run(feeds)
    return statistics.median(timeit.repeat(lambda: run(feeds), number=1, repeat=3))


def compiled(model: Path, artifact: Path) -> tuple[Runner, Feeds]:
    module = veritune.compile(model, threads=THREADS, db=artifact.with_suffix(".db"), strict=True)
    module.save(artifact)
    feeds = {name: sample(kind) for name, kind in module.inputs.items()}
    return open_veritune(artifact, THREADS), feeds


def beside_a_busy_core(run: Runner, alone: Runner, feeds: Feeds) -> float:
    """The time of two threads over that of one, while another process takes a processor."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            return statistics.median(latency(run, feeds) / latency(alone, feeds) for _ in range(5))
        finally:
            hog.kill()


def idle_milliseconds(run: Runner, feeds: Feeds) -> float:
    run(feeds)
    start = time.process_time()
    time.sleep(0.2)
    return (time.process_time() - start) * 1e3


def measure(model: Path, batched: Path, folder: Path) -> list[str]:
    artifact, inputs = folder / "model.vtm", folder / "inputs.npz"
    run, feeds = compiled(model, artifact)
    np.savez(inputs, allow_pickle=False, **feeds)
    own = peak_megabytes(open_veritune, artifact, inputs)
    peer = peak_megabytes(open_onnxruntime, model, inputs)
    many, batch = compiled(batched, folder / "batched.vtm")
    size = len(next(iter(batch.values())))
    per_item = statistics.median(
        latency(many, batch) / size / latency(run, feeds) for _ in range(5)
    )
    busy = beside_a_busy_core(run, open_veritune(artifact, 1), feeds)
    cells = [f"{own:.0f} MB", f"{own / peer:.2f}", f"{per_item:.2f}", f"{busy:.2f}"]
    return [model.stem, *cells, f"{idle_milliseconds(run, feeds):.1f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--batched", type=Path, required=True, help="the same at a larger batch")
    arguments = parser.parse_args()
    print("| Model | Peak memory | Of ONNX Runtime's | Batched, per item | Busy core | Idle |")
    print("|---" + "|--:" * 5 + "|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            cells = measure(model, arguments.batched / model.name, Path(folder))
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
