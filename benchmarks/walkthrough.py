"""Write the files of the two examples in docs/diagnose.md: walkthrough.py FOLDER MODEL.onnx

The model is any float32 CNN with one input, such as the MnasNet of models.py. A GPU is not needed:
TF32 is emulated by rounding each product's operands, and the shifts are NumPy's.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

import veritune
from diagnose import inputs_for
from planted import narrowed, run

SHIFTS = """<ir_version: 9, opset_import: ["": 18]>
shifts (uint32[10, 20] x) => (uint32[200] y) <uint32 one = {1}, int64[1] flat = {200}> {
    [count] counts = Add(x, one)
    [shift] shifted = BitShift<direction = "LEFT">(counts, counts)
    [turn] turned = Transpose(shifted)
    [flatten] y = Reshape(turned, flat)
}"""


def main(folder: Path, path: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.load(path)
    inputs = inputs_for(path, model)
    onnx.save(model, folder / "net.onnx")
    files = {"in": inputs, "torch": run(narrowed(model, 10), inputs)}
    files["compiled"] = dict(veritune.compile(model).run(inputs))
    for name, arrays in files.items():
        np.save(folder / f"{name}.npy", next(iter(arrays.values())))

    x = np.arange(200, dtype=np.uint32).reshape(10, 20)
    masked = (x + 1) << ((x + 1) % 32)
    onnx.save(onnx.parser.parse_model(SHIFTS), folder / "shifts.onnx")
    np.savez(folder / "x.npz", x=x)
    np.save(folder / "x86.npy", masked.T.ravel())
    np.save(folder / "gpu.npy", np.where(x + 1 < 32, masked, 0).T.ravel())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
