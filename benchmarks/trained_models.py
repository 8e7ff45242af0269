"""Download the benchmarks' five pretrained models, and export them: trained_models.py FOLDER

It needs torch, transformers, onnx and onnxscript.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

# The name on Hugging Face, and the input's shape and dtype.
MODELS = {
    "distilbert_512": ("distilbert/distilbert-base-uncased", (1, 512), torch.int64),
    "minilm_batch_16": ("sentence-transformers/all-MiniLM-L6-v2", (16, 96), torch.int64),
    "vit_base": ("google/vit-base-patch16-224", (1, 3, 224, 224), torch.float32),
    "wav2vec2": ("facebook/wav2vec2-base-960h", (1, 48000), torch.float32),
    "whisper_encoder": ("openai/whisper-tiny", (1, 80, 3000), torch.float32),
}


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """A model's last hidden state, as a function of its one input."""

    def __init__(self, name: str) -> None:
        super().__init__()
        network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
        self.network = network.encoder if network.config.is_encoder_decoder else network

    def forward(self, x: Any) -> Any:
        return self.network(x).last_hidden_state


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for stem, (name, shape, dtype) in MODELS.items():
        path = Path(sys.argv[1], f"{stem}.onnx")
        torch.onnx.export(
            Encoder(name).eval(), (torch.ones(shape, dtype=dtype),), path, verbose=False
        )
        print(path)
