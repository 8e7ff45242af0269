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
from typing import Any

import numpy as np

import veritune
from engines import THREADS
from speed import apart

PROMPT, CONTEXT, STEPS = 256, 2048, 48
Feed = Callable[[list[int]], object]
Engine = tuple[Feed, Callable[[], object]]  # and what empties its cache


def open_veritune(folder: Path) -> Engine:
    decoder = veritune.Decoder(folder, threads=THREADS, strict=True)
    return decoder.feed, decoder.reset


def open_genai(folder: Path) -> Engine:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    threads = {"session_options": {"intra_op_num_threads": THREADS}}
    config.overlay(json.dumps({"model": {"decoder": threads}}))
    model = genai.Model(config)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=CONTEXT + STEPS + 1)
    generator = genai.Generator(model, settings)
    return lambda ids: (generator.append_tokens(ids), generator.get_logits(), model), (
        lambda: generator.rewind_to(0)
    )


def open_onnxruntime(folder: Path) -> Engine:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    caches = [port for port in session.get_inputs() if port.name.startswith("past")]
    presents = [port.name.replace("past_key_values", "present") for port in caches]
    past: dict[str, Any] = {}

    def reset() -> None:
        past.update({it.name: np.zeros((1, it.shape[1], 0, it.shape[3]), "f") for it in caches})

    def feed(ids: list[int]) -> None:
        positions = np.arange(past[caches[0].name].shape[2] + len(ids))[None]
        fresh = {"input_ids": [ids], "position_ids": positions[:, -len(ids) :]}
        inputs = past | fresh | {"attention_mask": np.ones_like(positions)}
        past.update(zip(list(past), session.run([*presents, "logits"], inputs), strict=False))

    return feed, reset


def rates(opener: Callable[[Path], Engine], folder: Path) -> list[float]:
    """Of a prompt, of steps after it, and of steps after a long context. Then the peak in bytes."""
    feed, reset = opener(folder)
    random = np.random.default_rng(0)

    def rate(calls: int, length: int) -> float:
        pieces = random.integers(100, 1000, (calls, length)).tolist()
        start = time.perf_counter()
        for piece in pieces:
            feed(piece)
        return calls * length / (time.perf_counter() - start)

    for _ in range(2):
        reset()
        early = [rate(1, PROMPT), rate(STEPS, 1)]
    rate(8, (CONTEXT - PROMPT - STEPS) // 8)
    return [*early, rate(STEPS, 1), 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]


def first_token(folder: Path) -> float:
    start = time.perf_counter()
    open_veritune(folder)[0](list(range(100, 116)))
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
    peer = open_genai if (folder / "genai_config.json").exists() else open_onnxruntime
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
