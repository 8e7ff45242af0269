"""The CPU and CUDA disagree on 169 of 200 integers, in a graph that nobody can shrink.

    python d_undefined_shift.py FOLDER [TARGET...]

The graph shifts by up to 200 bits, which ONNX leaves open. Veritune gives one answer on every
target, names the shift, and reduces the graph to it.
"""

import sys

import numpy as np
import onnx.parser

import veritune

folder, *targets = sys.argv[1:]
model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
    shifts (uint32[200] x, uint32[200] counts) => (uint32[200] y) {
        doubled = Add (x, x)
        shifted = BitShift <direction = "RIGHT"> (doubled, counts)
        y = BitwiseXor (shifted, x)
    }""")
x = np.random.default_rng(0).integers(1 << 30, 1 << 31, 200, np.uint32)
inputs = {"x": x, "counts": np.arange(1, 201, dtype=np.uint32)}

results = {target: veritune.compile(model, target).run(inputs)["y"] for target in ["cpu", *targets]}
distinct = {result.tobytes() for result in results.values()}
print(f"{len(distinct)} answer on {', '.join(results)}")

# x86 looks only at the low five bits of a count.
results["x86"] = ((x + x) >> (inputs["counts"] % np.uint32(32))) ^ x
print(f"x86 differs in {np.count_nonzero(results['x86'] != results['cpu'])} of 200")
print(veritune.diagnose(model, inputs, results))
print(f"reduced to {veritune.reduce(model, inputs, folder).nodes} node, in {folder}")
