"""Tune a pretrained ResNet-18, and compare its top five with PyTorch's on a photograph of a cat.

    pip install torch timm scikit-image onnx onnxscript
    python examples/classify_cat.py

The weights are timm's resnet18.a1_in1k, downloaded from the Hugging Face Hub. The photograph is
Stefan van der Walt's "Chelsea" (CC0), which ships with scikit-image.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import timm
import timm.data
import torch
from PIL import Image

import veritune


def main() -> int:
    network = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    image = prepare(Image.fromarray(skimage.data.chelsea()))[None]
    with torch.no_grad():
        expected = network(image)[0].numpy()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet18.onnx")
        torch.onnx.export(
            network, (image,), path, input_names=["image"], output_names=["logits"], verbose=False
        )
        tuned = veritune.tune(path, budget=30, strict=True)
    actual = tuned.module.run({"image": image.numpy()})["logits"][0]

    labels = timm.data.ImageNetInfo()
    ours, theirs = np.argsort(-actual)[:5], np.argsort(-expected)[:5]
    print(f"{'Veritune':32}PyTorch")
    for our, their in zip(ours, theirs, strict=True):
        names = [labels.index_to_description(int(i)).split(",")[0] for i in (our, their)]
        print(f"{actual[our]:8.4f} {names[0]:23}{expected[their]:8.4f} {names[1]}")
    distance = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    print(f"{tuned.trials} trials; relative L2 distance {distance:.1e}")
    return 0 if np.array_equal(ours, theirs) else 1


if __name__ == "__main__":
    sys.exit(main())
