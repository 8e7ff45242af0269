"""Holds each node of a draft against ONNX Runtime and onnx.reference, on the same operands."""

import warnings

import numpy as np
from onnx.reference import ReferenceEvaluator

from generators.draft import FLOATS
from models import run_onnxruntime

# Of the largest finite element. Peers round 16-bit floats at each step, and compute some float64
# operators with float32 constants.
TOLERANCES = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}


def run_onnx_reference(model, feeds):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        results = ReferenceEvaluator(model).run(None, feeds)
    return {output.name: value for output, value in zip(model.graph.output, results, strict=True)}


PEERS = {"onnxruntime": run_onnxruntime, "onnx.reference": run_onnx_reference}


def difference(actual, expected, tolerances=TOLERANCES):
    """Why the two are not the same, or None."""
    actual = np.asarray(actual)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} for {expected.dtype}{expected.shape}"
    same = actual == expected
    if expected.dtype in FLOATS:
        with np.errstate(invalid="ignore"):
            wide = expected.astype(float)
            allowed = tolerances[expected.dtype.name] * np.abs(wide[np.isfinite(wide)]).max(
                initial=1
            )
            same = np.isclose(actual.astype(float), wide, 0, allowed, equal_nan=True)
    if np.all(same):
        return None
    first = np.flatnonzero(~same)[0]
    return f"element {first} is {actual.flat[first]}, not {expected.flat[first]}"


def disagreements(draft, counts):
    """`counts` tallies the nodes that each peer was compared on, refused, or was distrusted on."""
    for step, nodes in enumerate(draft.nodes):
        made = [t for t in draft.results if any(t.name in node.output for node in nodes)]
        model, feeds = draft.isolated(step, [t.name for t in made])
        for peer, run in PEERS.items():
            if (step, peer) in draft.distrusted:
                counts[peer, "distrusted"] += 1
                continue
            try:
                theirs = run(model, feeds)
            except Exception:  # they share no base class
                counts[peer, "refused"] += 1
                continue
            counts[peer, "compared"] += 1
            for tensor in made:
                if why := difference(theirs[tensor.name], tensor.value):
                    yield f"{peer} on {nodes[-1].op_type} (opset {draft.opset}): {why}"
