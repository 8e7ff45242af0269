"""Runs a model in ONNX Runtime, OpenVINO or TVM: _peers.py NAME MODEL INPUTS.npz OUTPUTS.npz.

It is a process of its own, so that a crash or a hang is a finding and not the end of a diagnosis.
"""

import importlib.util
import sys
import warnings
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

NOT_INSTALLED = 69


def run_onnxruntime(model: str, inputs: Arrays) -> Arrays:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def run_openvino(model: str, inputs: Arrays) -> Arrays:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then reports no usage
    import openvino

    # Where the processor has bfloat16, that is the default.
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    taken = {name for port in compiled.inputs for name in port.get_names()}
    results = compiled({name: array for name, array in inputs.items() if name in taken})
    return {name: array for port, array in results.items() for name in port.get_names()}


def run_tvm(model: str, inputs: Arrays) -> dict[str, Any]:
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    source = onnx.load(model)
    graph = source.graph
    # TVM takes an input that has a default for a constant, whatever it is given.
    defaults = [it for it in graph.initializer if it.name not in inputs]
    del graph.initializer[:]
    graph.initializer.extend(defaults)
    given = {it.name: inputs[it.name] for it in graph.input if it.name in inputs}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each name that it changes
        module = from_onnx(source, {name: list(array.shape) for name, array in given.items()})
    processor = tvm.target.codegen.llvm_get_system_cpu()
    built = tvm.compile(module, tvm.target.Target({"kind": "llvm", "mcpu": processor}))
    result = tvm.relax.VirtualMachine(built, tvm.cpu())["main"](
        *map(tvm.runtime.tensor, given.values())
    )

    def to_numpy(value: Any) -> Any:
        if isinstance(value, tvm.runtime.Tensor):
            return value.numpy()
        if isinstance(value, tvm.runtime.ShapeTuple):
            return np.array(value, np.int64)
        return np.array(value) if np.isscalar(value) else [to_numpy(it) for it in value]

    results = [result] if len(graph.output) == 1 else result
    return {port.name: to_numpy(it) for port, it in zip(graph.output, results, strict=True)}


# Each runner, and what pip must install for it.
PEERS = {
    "onnxruntime": (run_onnxruntime, "onnxruntime"),
    "openvino": (run_openvino, "openvino"),
    "tvm": (run_tvm, "apache-tvm onnx"),
}


def save(path: str, outputs: dict[str, Any]) -> None:
    """`numpy.savez` cannot take an array that is called "file", nor a sequence."""
    arrays: Arrays = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            arrays |= {f"{name}[{i}]": item for i, item in enumerate(value)}
        elif value is not None:
            arrays[name] = value
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def main(name: str, model: str, inputs: str, outputs: str) -> int:
    run, packages = PEERS[name]
    if importlib.util.find_spec(name) is None:
        print(f"the runner {name} needs its package: pip install {packages}", file=sys.stderr)
        return NOT_INSTALLED
    try:
        results = run(model, dict(np.load(inputs)))
    except ImportError as error:
        print(f"{name} cannot be imported: {' '.join(str(error).split())}", file=sys.stderr)
        return NOT_INSTALLED
    except Exception as error:  # the runtimes' errors share no base class
        print(" ".join(str(error).split())[-380:], file=sys.stderr)
        return 1
    save(outputs, results)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
