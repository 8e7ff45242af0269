"""Latency of Veritune, untuned and tuned, beside ONNX Runtime and OpenVINO, as a Markdown table.

Each engine is timed in a process of its own, so that no idle thread pool spins next to it, and
the engines take turns, so that a change in the machine's speed reaches them all. Disturbances only
ever add time, so an engine's figure is the lowest of its rounds' medians.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import veritune

Feeds = dict[str, NDArray[Any]]
Runner = Callable[[Feeds], NDArray[Any]]

# Right float32 results are a few millionths apart; TF32 is a thousandth away.
LARGEST_DISTANCE = 3e-5


def open_veritune(path: Path, threads: int) -> Runner:
    module = veritune.load(path, threads)
    return lambda feeds: next(iter(module.run(feeds).values()))


def open_onnxruntime(path: Path, threads: int) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, settings)
    return lambda feeds: np.asarray(session.run(None, feeds)[0])


def open_openvino(path: Path, threads: int) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = openvino.compile_model(path, "CPU", settings)
    return lambda feeds: np.asarray(compiled(feeds)[0])


def time_round(
    open_engine: Callable[[Path, int], Runner], path: Path, threads: int, feeds: Feeds
) -> tuple[float, NDArray[Any]]:
    run = open_engine(path, threads)
    warm = min(timeit.repeat(lambda: run(feeds), number=1, repeat=3))
    times = timeit.repeat(lambda: run(feeds), number=1, repeat=max(7, round(0.4 / warm)))
    return statistics.median(times), run(feeds)


def sample(kind: veritune.TensorType) -> NDArray[Any]:
    """Integers are 0 or 1, which are valid as tokens and as masks."""
    shape = [int(extent or 1) for extent in kind.shape or ()]
    numbers = np.random.default_rng(0).standard_normal(shape)
    return np.asarray(numbers if kind.dtype == np.float32 else numbers > -1, kind.dtype)


def compare(model: Path, folder: Path, arguments: argparse.Namespace) -> list[float]:
    """The seconds of ONNX Runtime, OpenVINO, and Veritune before and after tuning."""
    threads, db = arguments.threads, folder / "records.db"
    untuned = veritune.compile(model, threads=threads, db=db, strict=True)
    untuned.save(folder / "untuned.vtm")
    tuned = veritune.tune(
        model, arguments.budget, threads=threads, db=folder / "tuned.db", strict=True
    )
    tuned.module.save(folder / "tuned.vtm")
    feeds = {name: sample(kind) for name, kind in untuned.inputs.items()}

    engines = [
        (open_onnxruntime, model),
        (open_openvino, model),
        (open_veritune, folder / "untuned.vtm"),
        (open_veritune, folder / "tuned.vtm"),
    ]
    rounds = []
    for _ in range(arguments.rounds):
        results = []
        for opener, path in engines:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                results.append(pool.apply(time_round, (opener, path, threads, feeds)))
        expected = results[0][1]
        distance = np.max([np.linalg.norm(y - expected) for _, y in results]) / np.linalg.norm(
            expected
        )
        if not distance <= LARGEST_DISTANCE:
            sys.exit(f"{model}: the engines' outputs are {distance:.1e} apart")
        rounds.append([seconds for seconds, _ in results])
    return [min(column) for column in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--budget", type=float, default=60, help="seconds of tuning per model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()

    print(
        "| Model | ONNX Runtime | OpenVINO | Untuned | Tuned | Speed-up untuned | Speed-up tuned |"
    )
    print("|---" + "|--:" * 6 + "|")
    speed_ups = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            seconds = compare(model, Path(folder), arguments)
        speed_ups.append([min(seconds[:2]) / own for own in seconds[2:]])
        cells = [f"{s * 1e3:.2f} ms" for s in seconds] + [f"{r:.2f}" for r in speed_ups[-1]]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*speed_ups, strict=True)]
    print(f"| geometric mean | | | | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
