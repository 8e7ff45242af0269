"""Builds ONNX models in a line or two, and runs them in ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, parser

# It takes as many trips as its input says.
COUNTER = """g (int64 trips, float x) => (float y) <float one = {1}> {
    y = Loop (trips, "", x) <body = b (int64 i, bool c, float s) => (bool c, float t) {
        t = Add (s, one)
    }>
}"""


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def node(kind, inputs, outputs="y", **attributes):
    return helper.make_node(
        kind, inputs.split(",") if inputs else [], outputs.split(","), **attributes
    )


def model(nodes, inputs, weights=None, opset=20, outputs="y"):
    """`inputs` maps names to shapes, and `weights` names to arrays."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs.split(",")],
        [numpy_helper.from_array(np.asarray(a), n) for n, a in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def typed_model(nodes, inputs, weights=None, opset=20, outputs="y"):
    """As `model`, but `inputs` maps names to dtypes and shapes, and outputs have any dtype."""
    made = model(nodes, {}, weights, opset, outputs)
    for name, (dtype, shape) in inputs.items():
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        made.graph.input.append(helper.make_tensor_value_info(name, code, shape))
    for output in made.graph.output:
        output.ClearField("type")
    return made


def parsed(text, opset=17, ir_version=9, domains=()):
    """From ONNX's text form, without its header. `domains` are those of the model's functions."""
    imports = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    return parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> {text}")


def single(kind, shape, *weights, opset=20, **attributes):
    """One node, applied to the input x and then to constants; None leaves an input out."""
    names = ["" if weight is None else f"w{i}" for i, weight in enumerate(weights)]
    constants = {name: weight for name, weight in zip(names, weights, strict=True) if name}
    only = node(kind, ",".join(["x", *names]), name="it", **attributes)
    return model([only], {"x": shape}, constants, opset)


def run_onnxruntime(source, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    content = source.SerializeToString() if hasattr(source, "graph") else str(source)
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        scale = np.abs(array[np.isfinite(array)]).max(initial=0)
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=1e-5 * scale, strict=True)
