"""A stream of shapes that never repeat: stream.py MODEL.onnx INPUT=1..4x3x160..736:32...

An extent is a number, or a range with an optional step. Inputs with the same ranges get the same
shapes. Each engine has a new process with an empty cache, and meets two streams.
"""

import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
import onnx

import veritune
from engines import THREADS, Feeds, Runner, open_onnxruntime

LENGTH = 30
Ranges = dict[str, tuple[range, ...]]
Shapes = dict[str, tuple[int, ...]]


def parse_range(text: str) -> range:
    span, _, step = text.partition(":")
    low, _, high = span.partition("..")
    return range(int(low), int(high or low) + 1, int(step or 1))


def distinct_shapes(ranges: Ranges, count: int) -> list[Shapes]:
    random = Random(0)
    found: dict[str, Shapes] = {}
    for _ in range(100 * count):
        drawn = {own: tuple(map(random.choice, own)) for own in ranges.values()}
        found[str(drawn)] = {name: drawn[own] for name, own in ranges.items()}
    if len(found) < count:
        sys.exit(f"the ranges hold fewer than {count} shapes")
    return list(found.values())[:count]


def feeds_for(model: Path, stream: list[Shapes]) -> list[Feeds]:
    """Zeros and ones, which suit indices and masks too."""
    kinds = {it.name: it.type.tensor_type.elem_type for it in onnx.load(model).graph.input}
    dtypes = {name: onnx.helper.tensor_dtype_to_np_dtype(kind) for name, kind in kinds.items()}
    random = np.random.default_rng(0)
    return [
        {name: random.integers(0, 2, shape).astype(dtypes[name]) for name, shape in shapes.items()}
        for shapes in stream
    ]


def compiled(model: Path, shapes: Shapes | None = None) -> Runner:
    module = veritune.compile(model, threads=THREADS, shapes=shapes)
    return lambda feeds: next(iter(module.run(feeds).values()))


def seconds_for(run: Runner, stream: list[Feeds]) -> float:
    start = time.perf_counter()
    for feeds in stream:
        run(feeds)
    return time.perf_counter() - start


def serve(is_ours: bool, model: Path, stream: list[Feeds]) -> str:
    start = time.perf_counter()
    run = compiled(model) if is_ours else open_onnxruntime(model, THREADS)
    first = time.perf_counter() - start + seconds_for(run, stream[:LENGTH])
    second = seconds_for(run, stream[LENGTH:])
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024
    return f"first stream {first:.2f} s, second {second:.2f} s, peak {peak} MB"


def open_over_fixed(model: Path, shapes: Shapes) -> float:
    stream = 3 * feeds_for(model, [shapes])
    runners = compiled(model), compiled(model, shapes)
    turns = [[seconds_for(run, stream) for run in runners] for _ in range(31)]
    return statistics.median(first / second for first, second in turns)


def main(model: Path, words: list[str]) -> None:
    pairs = [word.split("=") for word in words]
    ranges = {name: tuple(map(parse_range, shape.split("x"))) for name, shape in pairs}
    stream = feeds_for(model, distinct_shapes(ranges, 2 * LENGTH))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for label in ("Veritune", "ONNX Runtime"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(f"{label}: {pool.submit(serve, label == 'Veritune', model, stream).result()}")
        middle = {name: tuple(it[(len(it) - 1) // 2] for it in own) for name, own in ranges.items()}
        print(
            f"open code takes {open_over_fixed(model, middle):.2f} of fixed code's time: {middle}"
        )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
