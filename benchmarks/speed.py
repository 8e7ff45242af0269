"""Latency of Veritune, untuned and tuned, beside its peers, as a Markdown table in milliseconds.

Each engine is timed in a process of its own, so that no idle thread pool spins next to it, and
the engines take turns, so that a change in the machine's speed reaches them all. Disturbances only
ever add time, so an engine's figure is the lowest of its rounds' medians.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import timeit
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import veritune
from cpu_peers import PEERS, Conversion, Peer
from engines import Feeds, Runner, open_onnxruntime, open_veritune

Result = TypeVar("Result")
OWN = ["Untuned", "Tuned"]

# Right float32 results are a few millionths apart; TF32 is a thousandth away.
LARGEST_DISTANCE = 3e-5


def apart(function: Callable[..., Result], *arguments: object) -> Result:
    """In a process of its own. What an engine prints there stays out of the table."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.dup2, (2, 1)) as process:
        return process.submit(function, *arguments).result()


def time_round(
    open_engine: Callable[[Path, int], Runner], path: Path, threads: int, feeds: Feeds
) -> tuple[float, NDArray[Any]]:
    run = open_engine(path, threads)
    output = run(feeds).copy()
    warm = timeit.timeit(lambda: run(feeds), number=1)
    times = timeit.repeat(lambda: run(feeds), number=1, repeat=max(5, round(0.5 / warm)))
    return statistics.median(times), output


def sample(kind: veritune.TensorType) -> NDArray[Any]:
    """Integers are 0 or 1, which are valid as tokens and as masks."""
    shape = [int(extent or 1) for extent in kind.shape or ()]
    numbers = np.random.default_rng(0).standard_normal(shape)
    return np.asarray(numbers if kind.dtype == np.float32 else numbers > -1, kind.dtype)


def own_artifacts(
    model: Path, folder: Path, arguments: argparse.Namespace
) -> tuple[list[Path], Feeds]:
    """One for each of OWN, and inputs for them."""
    settings = {"threads": arguments.threads, "strict": True}
    paths = [folder / f"{name.lower()}.vtm" for name in OWN]
    with tempfile.TemporaryDirectory() as empty:
        veritune.compile(model, db=Path(empty, "records.db"), **settings).save(paths[0])
    db = folder / f"records-{arguments.threads}-{arguments.budget:g}.db"
    if not db.exists():
        veritune.tune(model, arguments.budget, db=db, **settings)
    tuned = veritune.compile(model, db=db, **settings)
    tuned.save(paths[1])
    return paths, {name: sample(kind) for name, kind in tuned.inputs.items()}


def compare(model: Path, folder: Path, arguments: argparse.Namespace) -> dict[str, float | str]:
    """Each engine's seconds, or what a peer does instead of giving the right result."""
    folder.mkdir(parents=True, exist_ok=True)
    artifacts, feeds = apart(own_artifacts, model, folder, arguments)
    expected = open_onnxruntime(model, arguments.threads)(feeds).ravel()
    rounds: dict[str, list[float]] = defaultdict(list)
    flaws: dict[str, str] = {}

    def take_turn(name: str, opener: Callable[[Path, int], Runner], path: Path) -> None:
        seconds, output = apart(time_round, opener, path, arguments.threads, feeds)
        distance = np.linalg.norm(output.ravel() - expected) / np.linalg.norm(expected)
        rounds[name].append(seconds)
        if not distance <= arguments.distance:
            flaws[name] = f"off by {distance:.0e}"

    def file_for(peer: Peer) -> Path:
        if peer.convert is None:
            return model
        name = peer.file.format(threads=arguments.threads, trials=arguments.tvm_trials)
        result = folder / name
        if not result.exists():
            job = Conversion(model, result, arguments.threads, arguments.tvm_trials)
            apart(peer.convert, job)
        return result

    for _ in range(arguments.rounds):
        for name, artifact in zip(OWN, artifacts, strict=True):
            take_turn(name, open_veritune, artifact)
            if name in flaws:
                sys.exit(f"{model}: Veritune's output is {flaws[name]}")
        for peer in (PEERS[key] for key in arguments.peers if PEERS[key].name not in flaws):
            try:
                take_turn(peer.name, peer.open, file_for(peer))
            except Exception as error:  # their errors share no base class
                print(f"{peer.name} cannot run {model.stem}: {error!s:.200}", file=sys.stderr)
                flaws[peer.name] = "fails"
    return {**{name: min(times) for name, times in rounds.items()}, **flaws}


def draw(speed_ups: dict[str, list[float]], threads: int, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed"})
    figure, axes = plt.subplots(figsize=(7, 0.42 * len(speed_ups) + 1), layout="constrained")
    places = np.arange(len(speed_ups))
    for column, colour in enumerate(["#9db8e3", "#2563c9"]):
        ratios = [row[column] for row in speed_ups.values()]
        bars = axes.barh(places + 0.4 * column - 0.2, ratios, 0.4, color=colour, label=OWN[column])
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(places, list(speed_ups))
    axes.set_xlabel(f"speed-up over the fastest peer, with {threads} threads")
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.legend()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--budget", type=float, default=60, help="seconds of tuning per model")
    parser.add_argument("--keep", type=Path, help="a folder for tunings and conversions to reuse")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS)[:2])
    parser.add_argument("--tvm-trials", type=int, default=64, help="for each of TVM's kernels")
    parser.add_argument("--distance", type=float, default=LARGEST_DISTANCE, help="between outputs")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="needs matplotlib")
    arguments = parser.parse_args()

    peers = [PEERS[key].name for key in arguments.peers]
    print(f"| Model | {' | '.join(peers + OWN)} | Speed-up untuned | Speed-up tuned |")
    print("|---" + "|--:" * (len(peers) + 4) + "|")
    speed_ups = {}
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            results = compare(model, (arguments.keep or Path(folder)) / model.stem, arguments)
        seconds = {name: it for name, it in results.items() if isinstance(it, float)}
        fastest = min((seconds[name] for name in peers if name in seconds), default=math.nan)
        speed_ups[model.stem] = [fastest / seconds[name] for name in OWN]
        cells = [
            f"{seconds[n] * 1e3:.4g}" if n in seconds else str(results[n]) for n in peers + OWN
        ]
        cells += [f"{ratio:.2f}" for ratio in speed_ups[model.stem]]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)
    means = [statistics.geometric_mean(it) for it in zip(*speed_ups.values(), strict=True)]
    print(f"| geometric mean {'| ' * (len(peers) + 2)}| {means[0]:.2f} | {means[1]:.2f} |")
    if arguments.chart:
        draw(speed_ups, arguments.threads, arguments.chart)


if __name__ == "__main__":
    main()
