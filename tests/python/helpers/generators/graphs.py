"""Chains the families' generators into graphs. A seed decides all of a graph."""

import importlib
import pkgutil
from dataclasses import replace

import numpy as np

import generators
from generators.draft import DTYPES, Draft, UnsuitableError, names_read

LARGEST = 6000


def all_generators():
    names = sorted(module.name for module in pkgutil.iter_modules(generators.__path__))
    modules = [importlib.import_module(f"generators.{name}") for name in names]
    return [each for module in modules for each in getattr(module, "GENERATORS", [])]


def fresh_input(draft):
    dtype = np.float32 if draft.chance(0.6) else draft.pick(DTYPES)
    shape = [draft.pick([1, 2, 2, 3, 3, 4, 4, 5, 6, 8]) for _ in range(draft.between(0, 5))]
    if shape and draft.chance(0.2):
        shape[-1] = draft.between(9, 40)
    if shape and draft.chance(0.03):
        shape[draft.between(0, len(shape) - 1)] = 0
    return draft.input(draft.data(dtype, shape))


def extended(draft, generator, tries=30):
    """A copy with the generator's nodes, on an earlier result if one suits; else the draft."""
    for attempt in range(tries):
        lists = ("nodes", "inputs", "constants", "results", "distrusted")
        trial = replace(draft, **{name: getattr(draft, name).copy() for name in lists})
        chains = trial.results and attempt < tries // 3
        x = trial.pick(trial.results[-3:]) if chains else fresh_input(trial)
        try:
            if x.value.size <= LARGEST:
                generator(trial, x)
                return trial
        except UnsuitableError:
            continue
    return draft


def random_draft(seed, evaluate, choices=None, most_steps=5):
    random = np.random.default_rng(seed)
    draft = Draft(random, int(random.integers(7, 30)), evaluate)
    choices = choices or all_generators()
    for _ in range(draft.between(1, most_steps)):
        draft = extended(draft, draft.pick(choices))
    return draft if draft.nodes else random_draft(seed + (1 << 32), evaluate, choices, most_steps)


def whole_model(draft):
    """The model and its feeds. Few results that are read are outputs, since that stops fusion."""
    nodes = [node for step in draft.nodes for node in step]
    read = names_read(nodes)
    outputs = [t.name for i, t in enumerate(draft.results) if t.name not in read or i % 7 == 3]
    inputs = [t for t in draft.inputs if t.name in read]
    return draft.model(nodes, inputs, outputs), {t.name: t.value for t in inputs}
