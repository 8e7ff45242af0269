"""ONNX's own tests of single nodes: node_tests.py [PART_OF_A_NAME].

It lists each test that does not pass, with the reason, and then counts the outcomes. It fails if
an outcome is not the one that node_tests.txt expects.
"""

import sys
import warnings
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase

import veritune

# What these expect was rounded after every step, where Veritune rounds once.
NARROW_TOLERANCES = {"float16": 2**-8, "bfloat16": 2**-6}
EXPECTED = Path(__file__).with_suffix(".txt").read_text().splitlines()


def plain(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def agrees(actual: Any, expected: Any, test: TestCase) -> bool:
    if expected is None or actual is None:
        return expected is actual
    if isinstance(expected, list):
        pairs = zip(actual, expected, strict=False)
        return len(actual) == len(expected) and all(agrees(*pair, test) for pair in pairs)
    right = np.asarray(plain(expected))
    if (actual.dtype, actual.shape) != (right.dtype, right.shape):
        return False
    if right.dtype.kind in "biu":
        return np.array_equal(actual, right)
    share = NARROW_TOLERANCES.get(right.dtype.name, test.rtol)
    return np.allclose(actual.astype(float), right.astype(float), share, test.atol, equal_nan=True)


def run(test: TestCase) -> tuple[str, str]:
    assert test.model and test.data_sets
    names = [port.name for port in test.model.graph.input]
    try:
        module = veritune.compile(test.model, strict=True)
        for inputs, outputs in test.data_sets:
            results = module.run(dict(zip(names, map(plain, inputs), strict=False)))
            for (name, actual), expected in zip(results.items(), outputs, strict=False):
                if not agrees(actual, expected, test):
                    return "differs", f"in {name}"
    except veritune.UnsupportedError as error:
        return "refused", str(error)
    except veritune.Error as error:
        return "failed", str(error)
    return "passed", ""


def expected_outcome(name: str) -> str:
    for outcome, pattern in (line.split() for line in EXPECTED if line and line[0] != "#"):
        if fnmatchcase(name, f"test_{pattern}"):
            return outcome
    return "passed"


def main(part: str = "") -> None:
    warnings.simplefilter("ignore")
    outcomes: Counter[str] = Counter()
    surprises = []
    for test in node.collect_testcases():
        is_random = "bernoulli" in test.name or "training_dropout" in test.name
        if part in test.name and not is_random:
            outcome, reason = run(test)
            outcomes[outcome] += 1
            if outcome != (expected := expected_outcome(test.name)):
                surprises.append(f"{test.name}: {outcome}, but the list has it as {expected}")
            if reason:
                print(f"{test.name}: {outcome}: {reason}", flush=True)
    print(f"onnx {onnx.__version__}: {dict(outcomes)}")
    if surprises or not outcomes:
        sys.exit("\n".join(surprises) or f"no test has {part!r} in its name")


if __name__ == "__main__":
    main(*sys.argv[1:])
