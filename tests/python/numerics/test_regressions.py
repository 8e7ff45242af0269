"""Small graphs of the kinds that other compilers have been reported to get wrong."""

import json
import warnings

import numpy as np
import pytest

import veritune
from backends import IN_BOTH_ORDERS, on
from elsewhere import ROOT

CASES = sorted((ROOT / "tests/data/regressions").iterdir())
IGNORE_THEIR_INPUTS = {"attr-empty-reduction"}


@on(IN_BOTH_ORDERS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, backend):
    about = json.loads((case / "case.json").read_text())
    if case.name in IGNORE_THEIR_INPUTS:
        warnings.filterwarnings("ignore", "the check of the whole model is inconclusive")
    module = veritune.compile(case / "model.onnx", strict=True, **backend.options)
    outputs = module.run(dict(np.load(case / "inputs.npz")))
    for name, expected in np.load(case / "expected.npz").items():
        actual = outputs[name]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, about["rtol"], about["atol"])
        else:
            np.testing.assert_array_equal(actual, expected)
