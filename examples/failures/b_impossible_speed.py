"""A schedule that skips its work looks a hundred times faster, and a tuner keeps it.

    python b_impossible_speed.py opencl local

In Veritune a time counts only if that very run's output was right.
"""

import sys

import numpy as np
import onnx.parser

import veritune

target, device = sys.argv[1:]
model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
    product (float[128, 256] a, float[256, 128] b) => (float[128, 128] c) { c = MatMul (a, b) }""")

tuned = veritune.tune(model, budget=40, trials=12, target=target, device=device)
print(f"{tuned.trials} trials, rejected: {tuned.rejected}")
print(f"best checked time: {tuned.latency * 1e6:.0f} microseconds")

random = np.random.default_rng(0)
a, b = (random.standard_normal(shape, np.float32) for shape in [(128, 256), (256, 128)])
print(veritune.diagnose(model, {"a": a, "b": b}, {"tuned": tuned.module.run}))
