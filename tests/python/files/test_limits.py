"""What is past a limit is refused before the memory for it is taken."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from models import parsed, single

PORTS = "are too large to check"
CONSTANT = "bytes; the limit is 1.4 GB"
HUGE = 2**30


def graph(shape, body, **constants):
    made = parsed(f"g (float[{shape}] x) => (float[] y) {{ {body} }}", opset=19)
    made.graph.output[0].ClearField("type")
    for name, value in constants.items():
        made.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return made


SUM = "m = Mul (c, x) y = ReduceSum (m)"
MODELS = {
    "input": (graph(HUGE, "y = ReduceMax (x)"), f"inputs {PORTS}"),
    "positions": (graph(HUGE, "y = ArgMax (x)"), CONSTANT),
    "output": (graph(1, "y = Expand (x, s)", s=[HUGE]), f"outputs {PORTS}"),
    "constant output": (graph(1, "y = ConstantOfShape (s)", s=[2**28]), f"outputs {PORTS}"),
    "ConstantOfShape": (graph(1, f"c = ConstantOfShape (s) {SUM}", s=[HUGE]), CONSTANT),
    "Expand": (graph(1, f"c = Expand (v, s) {SUM}", v=np.float32([1]), s=[HUGE]), CONSTANT),
    "Tile": (graph(1, f"c = Tile (v, s) {SUM}", v=np.float32([1, 2]), s=[2**29]), CONSTANT),
    "Range": (graph(1, "y = Range (a, b, c)", a=0, b=HUGE, c=1), CONSTANT),
    "Pad": (graph(2, 'y = Pad <mode = "edge"> (x, p)', p=[0, HUGE - 2]), CONSTANT),
    "two tables": (
        graph(
            2,
            'a = Pad <mode = "edge"> (x, p) y = Pad <mode = "wrap"> (a, q)',
            p=[0, 30_000_000],
            q=[0, 130_000_000],
        ),
        CONSTANT,
    ),
    "Resize": (graph(2, "y = Resize (x, , , s)", s=[HUGE]), CONSTANT),
    "a shape": (
        graph(
            1,
            "c = Expand (one, s) n = ReduceMax (c) y = Reshape (x, n)",
            one=[1],
            s=[HUGE],
        ),
        CONSTANT,
    ),
    "a list": (
        graph(1, "c = Expand (one, s) y = Reshape (x, c)", one=[1], s=[2**27]),
        "extents or axes; the limit is 1048576",
    ),
    "a kernel's result": (
        graph(
            "32768, 2",
            "t = Transpose (x) p = MatMul (x, t) q = MatMul (p, p) y = ReduceMax (q)",
        ),
        "takes 4.29 GB, and the limit is 1.4 GB",
    ),
    "a result that does not repeat": (
        graph(100_000_000, "c = CumSum (x, a) y = ReduceMax (c)", a=0),
        "probes, and the limit is 1.4 GB",
    ),
}


def refusal(*words):
    """The message, of a command that has never held as much as half a gigabyte."""
    with subprocess.Popen(["veritune", *words], stderr=subprocess.PIPE, text=True) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 2, message
    # A child starts with the peak of the process that spawned it.
    own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    assert usage.ru_maxrss <= max(own, 2**19)
    return message


@pytest.mark.parametrize("command", ["compile", "tune"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit(name, command):
    proto, message = MODELS[name]
    onnx.save(proto, "m.onnx")
    assert message in refusal(command, "m.onnx", "-o", "m.vtm")


def sparse(name, start, size):
    Path(name).write_bytes(start)
    os.truncate(name, size)
    return name


def test_a_file_past_a_limit():
    onnx.save(single("Relu", ("n",)), "m.onnx")
    assert "over 2 GB" in refusal("run", sparse("big.onnx", b"\x08\x09", 2**31))
    assert "not a Veritune artifact" in refusal("run", sparse("big.vtm", b"", 2**32))
    assert "over 2 GB" in refusal("run", "m.onnx", "--inputs", sparse("big.pb", b"", 2**31))
    np.lib.format.open_memmap("big.npy", "w+", np.float32, (HUGE + 1,))
    assert f"more than {HUGE} elements" in refusal("run", "m.onnx", "--inputs", "big.npy")


def test_external_data_is_not_read_before_all_of_it_is_known_to_fit():
    proto = graph(1, "c = Add (a, b) y = Add (x, c)")
    for name, count in (("a", HUGE), ("b", HUGE + 1)):
        tensor = proto.graph.initializer.add(name=name, dims=[count], data_type=1, data_location=1)
        tensor.external_data.add(key="location", value=sparse(name, b"", 4 * count))
    Path("m.onnx").write_bytes(proto.SerializeToString())
    assert f'tensor "b": the shape [{HUGE + 1}] has more than' in refusal("run", "m.onnx")
