"""Tokens a second of language models, beside their own engines: decoding.py FOLDER...

A folder from GenAI's builder is compared with that library, and any other with ONNX Runtime. Each
turn of an engine has a new process, and its best turn counts.
"""

import argparse
import json
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import veritune
from engines import THREADS
from speed import apart

PROMPT, CONTEXT, STEPS = 256, 2048, 48


class Engine(Protocol):
    def feed(self, tokens: list[int]) -> object: ...
    def reset(self) -> None: ...


def open_veritune(folder: Path) -> Engine:
    return veritune.Decoder(folder, threads=THREADS, strict=True)


class GenAI:
    """With the benchmark's threads, and with no more room for its cache than the run needs."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime_genai as genai

        changes = {
            "model": {"decoder": {"session_options": {"intra_op_num_threads": THREADS}}},
            "search": {"max_length": CONTEXT + STEPS + 1},
        }
        config = genai.Config(str(folder))
        config.overlay(json.dumps(changes))
        self._model = genai.Model(config)
        self._generator = genai.Generator(self._model, genai.GeneratorParams(self._model))

    def feed(self, tokens: list[int]) -> object:
        self._generator.append_tokens(tokens)
        return self._generator.get_logits()

    def reset(self) -> None:
        self._generator.rewind_to(0)


class OnnxRuntime:
    """With the cache passed from each run's outputs to the next one's inputs."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self._past: dict[str, Any] = {}

    def feed(self, tokens: list[int]) -> object:
        positions = np.arange(next(iter(self._past.values())).shape[2] + len(tokens))[None]
        inputs = {"input_ids": [tokens], "position_ids": positions[:, -len(tokens) :]}
        inputs |= self._past | {"attention_mask": np.ones_like(positions)}
        presents = [name.replace("past_key_values", "present") for name in self._past]
        logits, *cache = self._session.run(["logits", *presents], inputs)
        self._past = dict(zip(self._past, cache, strict=True))
        return logits

    def reset(self) -> None:
        caches = (port for port in self._session.get_inputs() if port.name.startswith("past"))
        self._past = {it.name: np.zeros((1, it.shape[1], 0, it.shape[3]), "f") for it in caches}


def rates(opener: Callable[[Path], Engine], folder: Path) -> list[float]:
    """Of a prompt, of steps after it, and of steps after a long context. Then the peak in bytes."""
    engine = opener(folder)
    random = np.random.default_rng(0)

    def rate(calls: int, length: int) -> float:
        pieces = random.integers(100, 1000, (calls, length)).tolist()
        start = time.perf_counter()
        for piece in pieces:
            engine.feed(piece)
        return calls * length / (time.perf_counter() - start)

    for _ in range(2):
        engine.reset()
        early = [rate(1, PROMPT), rate(STEPS, 1)]
    rate(8, (CONTEXT - PROMPT - STEPS) // 8)
    return [*early, rate(STEPS, 1), 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]


def first_token(folder: Path) -> float:
    start = time.perf_counter()
    open_veritune(folder).feed(list(range(100, 116)))
    return time.perf_counter() - start


def bandwidth() -> float:
    """The bytes a second that the threads read from memory."""
    parts = [np.ones(2**28, np.uint8) for _ in range(THREADS)]
    seconds = []
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            seconds.append(time.perf_counter() - start)
    return THREADS * 2**28 / min(seconds)


def report(folder: Path, rounds: int) -> None:
    peer = GenAI if (folder / "genai_config.json").exists() else OnnxRuntime
    cold, warm = apart(first_token, folder), apart(first_token, folder)
    turns = [[apart(rates, it, folder) for it in (open_veritune, peer)] for _ in range(rounds)]
    (*ours, peak), (*theirs, _) = np.max(turns, axis=0)
    weights = sum(path.stat().st_size for path in folder.glob("model.onnx*"))
    cells = [f"{own:.0f} / {other:.0f}" for own, other in zip(ours, theirs, strict=True)]
    cells += [f"{weights * ours[1] / apart(bandwidth):.0%}", f"{cold:.1f} s, {warm:.1f} s"]
    cells.append(f"{peak / 1e6:.0f} MB / {weights / 1e6:.0f} MB")
    print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Form | Prompt | Steps | Late steps | Bandwidth | First token | Memory |")
    print("|---" + "|--:" * 6 + "|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["XDG_CACHE_HOME"] = cache
            report(folder, arguments.rounds)


if __name__ == "__main__":
    main()
