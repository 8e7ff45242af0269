"""Diagnose results whose cause is known, and reduce a fusion fault: diagnose.py MODEL.onnx...

A model's inputs are MODEL.inputs.npz if that exists, else random. It needs onnxruntime and
openvino, and exits with 1 if a verdict is not the one that was planted.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import veritune
from planted import PRODUCTS, Arrays, distorted, narrowed, run, with_fusion_fault

HEADINGS = ["Model", "Noise", "ONNX Runtime", "OpenVINO", "TF32, cosine", "bfloat16, cosine"]
HEADINGS += ["Faults called wrong", "Longest diagnosis", "Calls to reduce"]


def inputs_for(path: Path, model: onnx.ModelProto) -> Arrays:
    if (stored := path.with_suffix(".inputs.npz")).exists():
        return dict(np.load(stored))
    random = np.random.default_rng(0)
    return {
        port.name: random.standard_normal(
            [dimension.dim_value for dimension in port.type.tensor_type.shape.dim], np.float32
        )
        for port in model.graph.input
    }


def distance(result: Arrays, right: Arrays) -> float:
    name = next(iter(right))
    return float(np.linalg.norm(result[name] - right[name]) / np.linalg.norm(right[name]))


def products_of(model: onnx.ModelProto) -> list[str]:
    return [node.output[0] for node in model.graph.node if node.op_type in PRODUCTS]


def faults_like(tf32: Arrays, model: onnx.ModelProto, inputs: Arrays, count: int) -> list[Arrays]:
    """Each scales one product's result, by as much as moves the output as far as TF32 does."""
    right = run(model, inputs)
    faults = []
    for tensor in np.random.default_rng(0).choice(products_of(model), count):
        moved = distance(run(distorted(model, tensor, times=1.01), inputs), right)
        times = 1 + 0.01 * distance(tf32, right) / moved
        faults.append(run(distorted(model, tensor, times=times), inputs))
    return faults


def with_cosine(judgement: veritune.Judgement) -> str:
    cosine = re.search(r"two errors is (\S+)\.", " ".join(judgement.evidence))
    return f"{judgement.outputs[0].error:.0e}, {cosine[1] if cosine else judgement.verdict}"


def measure(path: Path, fault_count: int) -> tuple[list[str], bool]:
    model = onnx.load(path)
    inputs = inputs_for(path, model)
    seconds = []

    def judge(result: Arrays | str) -> veritune.Judgement:
        start = time.perf_counter()
        judgement = veritune.diagnose(path, inputs, {"it": result})["it"]
        seconds.append(time.perf_counter() - start)
        return judgement

    peers = [judge("onnxruntime"), judge("openvino")]
    tf32 = run(narrowed(model, 10), inputs)
    precisions = [judge(tf32), judge(run(narrowed(model, 7), inputs))]
    faults = [judge(it).verdict for it in faults_like(tf32, model, inputs, fault_count)]
    judge(run(narrowed(model, 10), inputs, everything=True))

    products = products_of(model)
    with tempfile.TemporaryDirectory() as folder:
        runner = with_fusion_fault(products[len(products) // 2])
        reduction = veritune.reduce(path, inputs, folder, runner=runner)
    cells = [path.stem, f"{peers[0].outputs[0].noise:.0e}"]
    cells += [f"{it.outputs[0].error:.0e}" if it.outputs else it.verdict for it in peers]
    cells += [*map(with_cosine, precisions), f"{faults.count('wrong')} of {len(faults)}"]
    cells += [f"{max(seconds):.1f} s", f"{reduction.calls}, to {reduction.nodes} nodes"]
    return cells, (
        all(it.verdict == "correct" for it in peers)
        and [it.mantissa_bits for it in precisions] == [10, 7]
        and set(faults) <= {"wrong"}
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--faults", type=int, default=4)
    arguments = parser.parse_args()
    print(f"| {' | '.join(HEADINGS)} |\n|---{'|--:' * (len(HEADINGS) - 1)}|")
    all_right = True
    for path in arguments.models:
        cells, is_right = measure(path, arguments.faults)
        print(f"| {' | '.join(cells)} |", flush=True)
        all_right = all_right and is_right
    return int(not all_right)


if __name__ == "__main__":
    sys.exit(main())
