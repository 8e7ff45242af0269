"""The cost of a cold, checked compile, and of loading its artifact: startup.py MODEL.onnx."""

import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import suppress
from pathlib import Path

from engines import THREADS, open_onnxruntime, open_veritune


def record_peaks(process: int, peaks: dict[int, int]) -> None:
    """Note the peak resident bytes of a process and of its children."""
    with suppress(OSError):  # it may end at any moment
        for line in Path(f"/proc/{process}/status").read_text().splitlines():
            if line.startswith("VmHWM"):
                peaks[process] = int(line.split()[1]) * 1024
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in children.read_text().split():
                record_peaks(int(child), peaks)


def time_compile(model: Path, artifact: Path) -> tuple[float, int]:
    """The seconds, and the sum of the compiler's and the agent's peak memory."""
    command = ["veritune", "compile", str(model), "-o", str(artifact), "--strict"]
    command += ["--threads", str(THREADS), "--db", str(artifact.with_suffix(".db"))]
    peaks: dict[int, int] = {}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            record_peaks(process.pid, peaks)
            time.sleep(0.01)
    if process.returncode != 0:
        sys.exit(process.returncode)
    return time.perf_counter() - start, sum(peaks.values())


def main(model: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder, "model.vtm")
        for state in ("cold", "warm"):
            seconds, memory = time_compile(model, artifact)
            print(f"{state} compile: {seconds:.1f} s, {memory / 1e9:.2f} GB")
        load = timeit.repeat(lambda: open_veritune(artifact, THREADS), number=1, repeat=7)
    session = timeit.repeat(lambda: open_onnxruntime(model, THREADS), number=1, repeat=7)
    print(f"load the artifact: {min(load) * 1e3:.0f} ms")
    print(f"create an ONNX Runtime session: {min(session) * 1e3:.0f} ms")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
