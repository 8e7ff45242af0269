"""Diagnose a runtime on the regression cases: peer_faults.py [onnxruntime|openvino]

Each case that it gets wrong is then buried in a graph of 100 nodes, and reduced.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import veritune
from planted import buried

CASES = Path(__file__).parents[1] / "tests/data/regressions"


def main(runtime: str = "onnxruntime") -> None:
    for case in sorted(CASES.iterdir()):
        model, inputs = onnx.load(case / "model.onnx"), dict(np.load(case / "inputs.npz"))
        judgement = veritune.diagnose(model, inputs, {runtime: runtime})[runtime]
        if judgement.verdict == "correct":
            continue
        print(f"{case.name}: {judgement.verdict}: {judgement.summary}")
        if judgement.verdict == "wrong":
            with tempfile.TemporaryDirectory() as folder:
                reduction = veritune.reduce(buried(model, 100), inputs, folder, runner=runtime)
                kinds = [node.op_type for node in onnx.load(f"{folder}/model.onnx").graph.node]
            print(f"  from 100 nodes to {' + '.join(kinds)}, in {reduction.calls} calls")


if __name__ == "__main__":
    main(*sys.argv[1:])
