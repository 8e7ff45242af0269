"""What --reproducible costs and whether it holds, with two threads, as a Markdown table.

The artifacts take turns in one process, and the cost is the median ratio of their times. The bits
are compared with one thread, after tuning, and cross-compiled for --device. The last columns are
about the other platform's default kernels: the loops of one basic block that multiply.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

import veritune
from engines import THREADS, Feeds, open_veritune
from footprint import latency
from speed import sample

TURNS = 41
INNER_LOOP = re.compile(r"^(\.LBB\w+):[^\n]*\n((?:(?!\.LBB)[^\n]*\n)*?)[^\n]*\s\1$", re.M)


def bits(module: veritune.Module, feeds: Feeds) -> bytes:
    return b"".join(array.tobytes() for array in module.run(feeds).values())


def count_loops(dump: Path) -> tuple[int, int, int]:
    """Of AArch64 code: those that multiply, those with vector FMA, and those that spill vectors."""
    bodies = [
        body for file in dump.glob("kernel-*") for _, body in INNER_LOOP.findall(file.read_text())
    ]
    loops = [body for body in bodies if re.search(r"\bfmla|\bfmadd", body)]
    vectors = sum(bool(re.search(r"\bfmla\s+v\d+\.4s", body)) for body in loops)
    return len(loops), vectors, sum(bool(re.search(r"\sq\d+,.*\[sp", body)) for body in loops)


def measure(model: Path, folder: Path, arguments: argparse.Namespace) -> list[str]:
    db = folder / "records.db"
    for name, reproducible in (("usual", False), ("fixed", True)):
        module = veritune.compile(model, threads=THREADS, db=db, reproducible=reproducible)
        module.save(folder / f"{name}.vtm")
    feeds = {name: sample(kind) for name, kind in module.inputs.items()}
    usual, fixed = (open_veritune(folder / f"{name}.vtm", THREADS) for name in ("usual", "fixed"))
    cost = statistics.median(latency(fixed, feeds) / latency(usual, feeds) for _ in range(TURNS))

    cross = ["veritune", "compile", str(model), "--db", str(db), "--triple", "aarch64-linux-gnu"]
    cross += ["-o", str(folder / "cross.vtm"), "--threads", str(THREADS)]
    subprocess.run([*cross, "--dump-ir", str(folder / "dump")], check=True, capture_output=True)
    subprocess.run([*cross, "--reproducible"], check=True, capture_output=True)
    others = [
        veritune.load(folder / "fixed.vtm", 1),
        veritune.tune(model, trials=100, db=db, reproducible=True).module,
    ]
    if arguments.device:
        others.append(veritune.load(folder / "cross.vtm", device=arguments.device, strict=True))
    same = sum(bits(other, feeds) == bits(module, feeds) for other in others)
    loops = map(str, count_loops(folder / "dump"))
    return [model.stem, f"{cost:.2f}", f"{same} of {len(others)}", *loops]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--device", help="an AArch64 one, such as exec:qemu-aarch64")
    arguments = parser.parse_args()
    print("| Model | Time | Same bits | NEON loops | With vector FMA | With spills |")
    print("|---" + "|--:" * 5 + "|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {' | '.join(measure(model, Path(folder), arguments))} |", flush=True)


if __name__ == "__main__":
    main()
