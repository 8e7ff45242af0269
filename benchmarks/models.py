"""Export the benchmarks' nine small models to ONNX, with random weights: models.py FOLDER [BATCH]

It needs torch, torchvision, transformers, onnx and onnxscript.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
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


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """A language model as a function of its tokens and their mask."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Any, mask: Any) -> Any:
        return self.network(input_ids=tokens, attention_mask=mask)[0]


def language_models() -> Iterator[tuple[str, Any, int]]:
    bert = transformers.BertConfig(
        num_hidden_layers=6, hidden_size=384, intermediate_size=1536, num_attention_heads=12
    )
    yield "minilm", transformers.BertModel(bert, add_pooling_layer=False), 128
    gpt2 = transformers.GPT2Config(vocab_size=16384, n_layer=2, use_cache=False)
    yield "gpt2_small_2l", transformers.GPT2LMHeadModel(gpt2), 64


def vit_tiny() -> Any:
    network = torchvision.models.VisionTransformer(
        image_size=224, patch_size=16, num_layers=12, num_heads=3, hidden_dim=192, mlp_dim=768
    )
    network.heads.head.reset_parameters()  # it starts as zeros
    return network


def networks() -> Iterator[tuple[str, Any, int]]:
    yield "mobilenet_v1", mobilenet_v1(), 224
    for name in ("mobilenet_v2", "mnasnet0_5", "resnet18", "resnet50"):
        yield name, torchvision.models.get_model(name), 224
    yield "inception_v3", torchvision.models.inception_v3(aux_logits=False, init_weights=False), 299
    yield "vit_tiny", vit_tiny(), 224


def calibrate(network: Any, size: int) -> None:
    """Fit BatchNorm to random images. Untrained, its outputs would vanish, and prove nothing."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None  # a plain average
            layer.bias.data.uniform_(0.5, 1)  # most units active, so rounding errors stay small
    with torch.no_grad():
        network.train()(torch.randn(8, 3, size, size) + torch.randn(8, 3, 1, 1))
    network.eval()


def main(folder: Path, batch: int) -> None:
    def export(name: str, network: Any, *inputs: Any) -> None:
        torch.onnx.export(network, inputs, folder / f"{name}.onnx", verbose=False)
        print(folder / f"{name}.onnx")

    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for name, network, size in networks():
        calibrate(network, size)
        export(name, network, torch.zeros(batch, 3, size, size))
    for name, network, length in language_models():
        tokens = torch.ones(batch, length, dtype=torch.int64)
        export(name, FirstOutput(network).eval(), tokens, tokens.clone())


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 1)
