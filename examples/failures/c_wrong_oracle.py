"""A compiled model is 1e-2 away from PyTorch on a GPU server, and the compiler gets the blame.

    python c_wrong_oracle.py

It is the oracle that is off: an Ampere GPU multiplies in TF32, which NumPy imitates here. Veritune
judges both sides against float64, so there is no `actual` and `desired` to mix up either.
"""

import numpy as np
import onnx.parser
from numpy.typing import NDArray

import veritune


def tf32(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """Rounded to 10 bits of mantissa."""
    return ((x.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
    layers (float[16, 256] x, float[256, 256] v, float[256, 256] w) => (float[16, 256] y) {
        product = MatMul (x, v)
        hidden = Relu (product)
        y = MatMul (hidden, w)
    }""")
random = np.random.default_rng(0)
x, v, w = (random.standard_normal((rows, 256), np.float32) for rows in (16, 256, 256))

oracle = tf32(np.maximum(tf32(x) @ tf32(v), 0)) @ tf32(w)
print(veritune.diagnose(model, {"x": x, "v": v, "w": w}, {"compiled": "cpu", "oracle": oracle}))
