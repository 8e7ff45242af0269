"""Seeded ONNX graphs: compiled code against our reference, and that against two peers.

VERITUNE_TEST_SCALE multiplies their number. VERITUNE_TEST_GENERATOR names the only one to use.
"""

import os
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest

import veritune
from backends import ACCELERATORS, CPU, on
from generators.graphs import all_generators, random_draft, whole_model
from generators.peers import PEERS, difference, disagreements

SCALE = float(os.environ.get("VERITUNE_TEST_SCALE", "1"))
BATCH = 20
ONLY = os.environ.get("VERITUNE_TEST_GENERATOR")
CHOICES = [{it.__name__: it for it in all_generators()}[ONLY]] if ONLY else None

# Of the largest element: a few roundings. Graphs that amplify those are judged by their own noise.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}

# Random graphs shut their clamps more often than real ones do.
pytestmark = pytest.mark.filterwarnings("ignore:in the kernel")

# The seeds of a default run whose graphs ignore or refuse the inputs of the whole model's check.
# A new generator changes which they are.
INCONCLUSIVE = {0, 7, 9, 20, 46, 61, 86, 92, 100, 114, 115, 118, 144, 153, 159, 163, 185, 207, 208}
INCONCLUSIVE |= {215, 1_000_005, 1_000_010, 1_000_012}


def departures(draft, backend):
    model, feeds = whole_model(draft)
    actual = veritune.compile(model, threads=2, strict=True, **backend.options).run(feeds)
    expected = veritune.reference(model, feeds)
    return [
        why for name in expected if (why := difference(actual[name], expected[name], TOLERANCES))
    ]


def judged_by_noise(draft, backend, cli):
    model, feeds = whole_model(draft)
    onnx.save(model, "model.onnx")
    np.savez("inputs.npz", **feeds)
    words = backend.words
    return cli("check", "model.onnx", "--inputs", "inputs.npz", "--json", *words)["check"]["status"]


def compare_batch(first, backend, cli):
    counts, inconclusive = Counter(), set()
    for seed in range(first, first + BATCH):
        print("seed", seed)
        draft = random_draft(seed, veritune.reference, CHOICES)
        assert not list(disagreements(draft, counts)), seed
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "the check of the whole model is inconclusive")
            reasons = departures(draft, backend)
        if any("inconclusive" in str(warning.message) for warning in caught):
            inconclusive.add(seed)
        if reasons:
            counts["noisy"] += 1
            assert judged_by_noise(draft, backend, cli) != "failed", (seed, reasons)
    print("counts", dict(counts))
    assert counts["noisy"] <= 2
    if SCALE == 1 and not ONLY:
        assert inconclusive <= INCONCLUSIVE
    assert len(inconclusive) <= BATCH // 2
    assert all(counts[peer, "compared"] >= BATCH // 2 for peer in PEERS)


@pytest.mark.parametrize("batch", range(round(12 * SCALE)))
def test_random_graphs(batch, cli):
    compare_batch(batch * BATCH, CPU, cli)


@on(ACCELERATORS)
@pytest.mark.parametrize("batch", range(round(SCALE)))
def test_random_graphs_on_an_accelerator(backend, batch, cli):
    compare_batch(1_000_000 + batch * BATCH, backend, cli)
