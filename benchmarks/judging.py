"""Judges PyTorch's and ONNX Runtime's own CPU kernels: judging.py [NAME...]

It prints each verdict other than "correct" with its evidence, and what becomes of it once the
domain is finite.
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import onnx.parser
import onnxruntime
import torch
from judged_operators import OPERATORS, Operator

import veritune


def model_of(operator: Operator, dtype: str) -> bytes:
    header = '<ir_version: 10, opset_import: ["": 23]> kernel'
    inputs = operator.inputs.replace("T[", f"{dtype}[")
    text = f"{header} ({inputs}) => (y) <{operator.constants}> {{ {operator.body} }}"
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def in_torch(operator: Operator, _: bytes) -> Callable[..., Any]:
    return lambda *arrays: operator.in_torch(*map(torch.from_numpy, arrays))


def in_onnxruntime(_: Operator, model: bytes) -> Callable[..., Any]:
    session = onnxruntime.InferenceSession(model)
    names = [port.name for port in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(OPERATORS), metavar="NAME")
    parser.add_argument("--dtype", choices=["float", "float16"], default="float")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    verdicts: Counter[str] = Counter()
    seconds = []
    for name in arguments.names:
        model = model_of(OPERATORS[name], arguments.dtype)
        for library, opener in (("PyTorch", in_torch), ("ONNX Runtime", in_onnxruntime)):
            kernel, start = opener(OPERATORS[name], model), time.perf_counter()
            judgement = veritune.judge(kernel, model, seed=arguments.seed)
            seconds.append(time.perf_counter() - start)
            verdicts[f"{library} {judgement.verdict}"] += 1
            if not judgement:
                finite = veritune.judge(kernel, model, domain="finite", seed=arguments.seed)
                print(f"{name} in {library}: {judgement}\n  on finite values: {finite.verdict}")
    print(*(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())), sep=", ")
    print(f"seconds: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}")


if __name__ == "__main__":
    main()
