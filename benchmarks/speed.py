"""Latency of Veritune, untuned and tuned, beside its peers, as a Markdown table.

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
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import veritune
from engines import PEERS, Feeds, Runner, open_veritune

Result = TypeVar("Result")
OWN = ["Untuned", "Tuned"]

# Right float32 results are a few millionths apart; TF32 is a thousandth away.
LARGEST_DISTANCE = 3e-5


def apart(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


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


def compare(model: Path, folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    """The seconds of each peer that takes the model, and of Veritune before and after tuning."""
    threads = arguments.threads
    untuned = veritune.compile(model, threads=threads, db=folder / "empty.db", strict=True)
    untuned.save(folder / "untuned.vtm")
    db = (arguments.records or folder) / f"{model.stem}.db"
    if not db.exists():
        veritune.tune(model, arguments.budget, threads=threads, db=db, strict=True)
    veritune.compile(model, threads=threads, db=db, strict=True).save(folder / "tuned.vtm")
    feeds = {name: sample(kind) for name, kind in untuned.inputs.items()}

    engines: dict[str, tuple[Callable[[Path, int], Runner], Path]] = {
        name: (open_veritune, folder / f"{name.lower()}.vtm") for name in OWN
    }
    for name, peer in PEERS.items():
        try:
            if peer.package in arguments.peers:
                engines[name] = (peer.open, apart(peer.prepare, model, folder))
        except Exception as error:  # their errors share no base class
            print(f"{name} cannot compile {model.stem}: {error!s:.200}", file=sys.stderr)
    rounds: dict[str, list[float]] = {name: [] for name in engines}
    expected = untuned.run(feeds)[next(iter(untuned.outputs))]
    for _ in range(arguments.rounds):
        for name, (opener, path) in engines.items():
            seconds, output = apart(time_round, opener, path, threads, feeds)
            distance = np.linalg.norm(output - expected) / np.linalg.norm(expected)
            if not distance <= LARGEST_DISTANCE:
                sys.exit(f"{model}: the output of {name} is {distance:.1e} from Veritune's")
            rounds[name].append(seconds)
    return {name: min(times) for name, times in rounds.items()}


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
    packages = [peer.package for peer in PEERS.values()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--budget", type=float, default=60, help="seconds of tuning per model")
    parser.add_argument(
        "--records", type=Path, help="keep each tuning in this folder, and reuse it"
    )
    parser.add_argument("--peers", nargs="+", choices=packages, default=packages[:2])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="needs matplotlib")
    arguments = parser.parse_args()

    peers = [name for name, peer in PEERS.items() if peer.package in arguments.peers]
    print(f"| Model | {' | '.join(peers + OWN)} | Speed-up untuned | Speed-up tuned |")
    print("|---" + "|--:" * (len(peers) + 4) + "|")
    speed_ups = {}
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            seconds = compare(model, Path(folder), arguments)
        fastest = min(time for name, time in seconds.items() if name in peers)
        speed_ups[model.stem] = [fastest / seconds[name] for name in OWN]
        cells = [f"{seconds[n] * 1e3:.2f} ms" if n in seconds else "fails" for n in peers + OWN]
        cells += [f"{ratio:.2f}" for ratio in speed_ups[model.stem]]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)
    means = [statistics.geometric_mean(it) for it in zip(*speed_ups.values(), strict=True)]
    print(f"| geometric mean {'| ' * (len(peers) + 2)}| {means[0]:.2f} | {means[1]:.2f} |")
    if arguments.chart:
        draw(speed_ups, arguments.threads, arguments.chart)


if __name__ == "__main__":
    main()
