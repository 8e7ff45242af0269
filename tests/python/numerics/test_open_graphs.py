"""Seeded graphs with open dimensions, at random shapes, against their compiles for fixed shapes.

VERITUNE_TEST_SCALE multiplies their number.
"""

import copy
import os
import warnings
from collections import Counter

import numpy as np
import pytest

import veritune
from backends import ACCELERATORS, CPU, on
from generators.graphs import random_draft, whole_model
from generators.networks import random_network
from generators.peers import difference

SCALE = float(os.environ.get("VERITUNE_TEST_SCALE", "1"))
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}

# Random graphs shut their clamps, ignore their inputs and use operators that fix an extent.
pytestmark = [
    pytest.mark.filterwarnings("ignore:in the kernel"),
    pytest.mark.filterwarnings("ignore:the check of the whole model is inconclusive"),
    pytest.mark.filterwarnings("ignore:.*takes no open extent"),
]


def with_shapes(source, shapes):
    result = copy.deepcopy(source)
    for port in result.graph.input:
        for dimension, extent in zip(
            port.type.tensor_type.shape.dim, shapes[port.name], strict=True
        ):
            setattr(dimension, "dim_param" if isinstance(extent, str) else "dim_value", extent)
    for port in result.graph.output:
        if port.type.HasField("tensor_type"):
            port.type.tensor_type.ClearField("shape")
    return result


def is_run_alike(module, source, feeds):
    """False if both refuse the feeds."""
    fixed = with_shapes(source, {name: value.shape for name, value in feeds.items()})
    try:
        expected = veritune.compile(fixed, threads=2, strict=True).run(feeds)
    except (veritune.InputError, veritune.UnsupportedError) as error:
        with pytest.raises(type(error)):
            module.run(feeds)
        return False
    actual = module.run(feeds)
    assert not [why for it in expected if (why := difference(actual[it], expected[it], TOLERANCES))]
    return True


@pytest.mark.parametrize("batch", range(round(4 * SCALE)))
def test_graphs_of_any_operators(batch):
    counts = Counter()
    for seed in range(2_000_000 + 15 * batch, 2_000_000 + 15 * (batch + 1)):
        source, feeds = whole_model(random_draft(seed, veritune.reference))
        random = np.random.default_rng(seed)
        extents = sorted({extent for value in feeds.values() for extent in value.shape})
        opened = random.permutation(extents)[:2].tolist()
        names = {
            name: [f"n{extent}" if extent in opened else extent for extent in value.shape]
            for name, value in feeds.items()
        }
        module = veritune.compile(with_shapes(source, names), threads=2, strict=True)
        others = [random.choice([0, 1, 2, 7, 17, 33], len(opened)).tolist() for _ in range(3)]
        for lengths in (opened, *others):
            print("seed", seed, "extents", opened, "as", lengths)
            changes = dict(zip(opened, lengths, strict=True))
            resized = {
                name: np.resize(value, [changes.get(extent, extent) for extent in value.shape])
                for name, value in feeds.items()
            }
            counts[is_run_alike(module, source, resized)] += 1
    # Many operators have constants that suit only their own extents, which give 15 of the runs.
    assert counts[True] >= 20


def compare_networks(first, count, backend):
    for seed in range(first, first + count):
        random = np.random.default_rng(seed)
        source, shape = random_network(random)
        module = veritune.compile(source, threads=2, strict=True, **backend.options)
        for choices in (range(9, 40), range(9, 40), range(1, 70), (1,), (0, 1, 2, 9)):
            extents = [
                extent if isinstance(extent, int) else int(random.choice(choices))
                for extent in shape
            ]
            extents[0] %= 4
            print("seed", seed, "shape", extents)
            with warnings.catch_warnings():
                warnings.filterwarnings("error", ".*takes no open extent")
                is_run_alike(module, source, {"x": random.standard_normal(extents, np.float32)})


@pytest.mark.parametrize("batch", range(round(4 * SCALE)))
def test_networks(batch):
    compare_networks(4 * batch, 4, CPU)


@on(ACCELERATORS)
def test_networks_on_an_accelerator(backend):
    compare_networks(1000, round(SCALE), backend)
