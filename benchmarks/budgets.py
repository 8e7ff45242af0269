"""What a longer budget gains, with two threads, as a Markdown table.

A model's artifacts take turns in one process. Each figure is the median ratio of a turn's time to
that of the artifact with the longest budget.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import veritune
from engines import THREADS
from footprint import compiled, latency

TURNS = 101


def measure(model: Path, budgets: list[float], folder: Path) -> list[float]:
    runs = []
    for number, budget in enumerate(budgets):
        artifact = folder / f"{number}.vtm"
        if budget > 0:
            veritune.tune(model, budget=budget, threads=THREADS, db=artifact.with_suffix(".db"))
        runs.append(compiled(model, artifact))
    turns = [[latency(run, feeds) for run, feeds in runs] for _ in range(TURNS)]
    return [statistics.median(turn[i] / turn[-1] for turn in turns) for i in range(len(runs) - 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--budgets", nargs="+", type=float, default=[0, 60, 600], metavar="SECONDS")
    arguments = parser.parse_args()
    budgets = sorted(arguments.budgets)
    print("| Model |" + "".join(f" {budget:g} s |" for budget in budgets[:-1]))
    print("|---|" + "--:|" * (len(budgets) - 1))
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            ratios = measure(model, budgets, Path(folder))
        print(f"| {model.stem} |" + "".join(f" {ratio:.3f} |" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
