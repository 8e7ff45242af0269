"""Tuned layers and networks on each API's default GPU, beside cuBLAS and cuDNN through PyTorch.

TF32 is off. "Kernels" is the host's time for the launches and a wait, with all tensors on the
device; Veritune waits after each kernel, and PyTorch once. "Whole" is from arrays to arrays.
"""

import argparse
import copy
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import veritune
from models import calibrate, networks
from speed import LARGEST_DISTANCE


def cases() -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    yield "product-2048", torch.nn.Linear(2048, 2048, bias=False), (2048, 2048)
    yield "product-128x384x1536", torch.nn.Linear(384, 1536, bias=False), (128, 384)
    yield "conv-3x3", torch.nn.Conv2d(128, 128, 3, padding=1), (8, 128, 28, 28)
    for name, network, size in networks():
        if name in ("mobilenet_v1", "resnet18"):
            calibrate(network, size)
            yield name, network, (1, 3, size, size)


def milliseconds(work: Callable[[], object]) -> float:
    warm = min(timeit.repeat(work, number=1, repeat=3))
    return 1e3 * statistics.median(timeit.repeat(work, number=1, repeat=max(5, int(0.5 / warm))))


def time_torch(network: Any, x: Any) -> list[float]:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    network, resident = copy.deepcopy(network).cuda(), x.cuda()
    return [
        milliseconds(lambda: (network(resident), torch.cuda.synchronize())),
        milliseconds(lambda: network(x.cuda()).cpu()),
    ]


def time_veritune(model: Path, gpu: veritune.Device, budget: float, x: Any, y: Any) -> list[float]:
    db, artifact = model.with_suffix(".db"), model.with_suffix(".vtm")
    tuning = veritune.tune(model, budget, target=gpu.target, device=gpu.name, db=db, strict=True)
    module = tuning.module
    module.save(artifact)
    feeds = {next(iter(module.inputs)): x}
    distance = np.linalg.norm(next(iter(module.run(feeds).values())) - y) / np.linalg.norm(y)
    if not distance <= LARGEST_DISTANCE:
        sys.exit(f"{model.stem} on {gpu.name} is {distance:.1e} from PyTorch in float64")
    command = [sys.executable, "-m", "veritune", "bench", str(artifact), "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [sum(one["ms"] for one in report["kernels"]), milliseconds(lambda: module.run(feeds))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=60, help="seconds of tuning for each")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    arguments = parser.parse_args()
    gpus = [device for device in veritune.devices() if device.is_gpu and device.is_default]
    if not gpus:
        sys.exit("There is no GPU.")
    if not torch.cuda.is_available():
        print("PyTorch has no CUDA device, so there is nothing to compare with.", file=sys.stderr)

    print("| Case | Engine | Kernels | Whole |\n|---|---|--:|--:|")
    torch.manual_seed(0)
    for name, network, shape in cases():
        if arguments.only not in name:
            continue
        x, times = torch.randn(shape), {}
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            model = Path(folder, f"{name}.onnx")
            torch.onnx.export(network.eval(), (x,), model, verbose=False)
            y = copy.deepcopy(network).double()(x.double()).numpy()
            if torch.cuda.is_available():
                times[f"PyTorch on {torch.cuda.get_device_name()}"] = time_torch(network, x)
            for gpu in gpus:
                engine = f"{gpu.target} on {gpu.name}"
                times[engine] = time_veritune(model, gpu, arguments.budget, x.numpy(), y)
        for engine, (kernels, whole) in times.items():
            print(f"| {name} | {engine} | {kernels:.3f} ms | {whole:.3f} ms |", flush=True)


if __name__ == "__main__":
    main()
