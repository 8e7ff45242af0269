"""From a model's file to its first result: first_result.py MODEL.onnx INPUT=AxBxC...

Each figure is that of a new process. Veritune's first has an empty cache, and its second the cache
that the first has left. The inputs are random floats of the given shapes.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnxruntime

import veritune


def seconds_to_result(is_ours: bool, model: str, shapes: dict[str, list[int]]) -> float:
    random = np.random.default_rng(0)
    feeds = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    start = time.perf_counter()
    (veritune.InferenceSession if is_ours else onnxruntime.InferenceSession)(model).run(None, feeds)
    return time.perf_counter() - start


def main(model: str, *words: str) -> None:
    pairs = [word.split("=") for word in words]
    shapes = {name: [int(extent) for extent in shape.split("x")] for name, shape in pairs}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for label in ("empty cache", "warm cache", "ONNX Runtime"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds = pool.submit(seconds_to_result, "cache" in label, model, shapes).result()
            print(f"{label}: {seconds:.2f} s")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
