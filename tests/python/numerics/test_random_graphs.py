"""Seeded ONNX graphs: compiled code against our reference, and that against two peers.

VERITUNE_TEST_SCALE multiplies their number.
"""

import os
from collections import Counter

import numpy as np
import onnx
import pytest

import veritune
from backends import ACCELERATORS, CPU, on
from generators.graphs import random_draft, whole_model
from generators.peers import PEERS, difference, disagreements

SCALE = float(os.environ.get("VERITUNE_TEST_SCALE", "1"))
BATCH = 20

# Of the largest element: a few roundings. Graphs that amplify those are judged by their own noise.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}

# Random graphs ignore their inputs, and shut their clamps, more often than real ones do.
pytestmark = [
    pytest.mark.filterwarnings("always:the check of the whole model is inconclusive"),
    pytest.mark.filterwarnings("ignore:in the kernel"),
]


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
    counts = Counter()
    for seed in range(first, first + BATCH):
        print("seed", seed)
        draft = random_draft(seed, veritune.reference)
        assert not list(disagreements(draft, counts)), seed
        if reasons := departures(draft, backend):
            counts["noisy"] += 1
            assert judged_by_noise(draft, backend, cli) != "failed", (seed, reasons)
    print("counts", dict(counts))
    assert counts["noisy"] <= 2
    assert all(counts[peer, "compared"] >= BATCH // 2 for peer in PEERS)


@pytest.mark.parametrize("batch", range(round(12 * SCALE)))
def test_random_graphs(batch, cli):
    compare_batch(batch * BATCH, CPU, cli)


@on(ACCELERATORS)
@pytest.mark.parametrize("batch", range(round(SCALE)))
def test_random_graphs_on_an_accelerator(backend, batch, cli):
    compare_batch(1_000_000 + batch * BATCH, backend, cli)
