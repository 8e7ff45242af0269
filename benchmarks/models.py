"""Export the benchmarks' six CNNs to ONNX, with random weights: models.py FOLDER.

It needs torch, torchvision, onnx and onnxscript.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
from torchvision.ops import Conv2dNormActivation


def mobilenet_v1() -> Any:
    """torchvision has no version 1."""
    layers = [Conv2dNormActivation(3, 32, stride=2)]
    channels = 32
    for width, repeats in [(64, 1), (128, 2), (256, 2), (512, 6), (1024, 2)]:
        for repeat in range(repeats):
            stride = 2 if repeat == 0 and width > 64 else 1
            layers.append(Conv2dNormActivation(channels, channels, stride=stride, groups=channels))
            layers.append(Conv2dNormActivation(channels, width, kernel_size=1))
            channels = width
    head = [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(channels, 1000)]
    return torch.nn.Sequential(*layers, *head)


def networks() -> Iterator[tuple[str, Any, int]]:
    yield "mobilenet_v1", mobilenet_v1(), 224
    for name in ("mobilenet_v2", "mnasnet0_5", "resnet18", "resnet50"):
        yield name, torchvision.models.get_model(name), 224
    yield "inception_v3", torchvision.models.inception_v3(aux_logits=False, init_weights=False), 299


def calibrate(network: Any, size: int) -> None:
    """Fit BatchNorm to random images. Untrained, its outputs would vanish, and prove nothing."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None  # a plain average
            layer.bias.data.uniform_(0.5, 1)  # most units active, so rounding errors stay small
    with torch.no_grad():
        network.train()(torch.randn(8, 3, size, size) + torch.randn(8, 3, 1, 1))
    network.eval()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for name, network, size in networks():
        calibrate(network, size)
        path = folder / f"{name}.onnx"
        torch.onnx.export(network, (torch.zeros(1, 3, size, size),), path, verbose=False)
        print(path)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
