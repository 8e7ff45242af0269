"""What the reference's graph says about the values that its inputs can usefully take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from veritune import _core
from veritune._errors import InputError
from veritune._frameworks.examples import Arrays, Sizes, resized
from veritune._judging.domain import Domain, is_float
from veritune._judging.reference import Reference
from veritune._ports import arrays_from

# Those of a root or a logarithm, of an arcsine, of an entropy and of acosh; the widest first.
_NATURAL_RANGES = [(0, inf), (-1, 1), (0, 1), (1, inf)]
_UNUSED: tuple[int, int, bool, set[float]] = (0, 1, False, set())


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    allowed: Domain  # by the author and by the graph
    domain: Domain  # the part of that in which the reference is a number
    terms: int  # of the longest sum of which it is the second factor
    is_index: bool
    thresholds: list[float]  # the constants with which it is compared


@dataclass(frozen=True)
class Operands:
    """All inputs at one choice of shapes."""

    by_name: dict[str, Operand]
    longest_sum: int
    has_products: bool
    has_exponentials: bool
    has_extrema: bool
    sorts: bool


def _is_number(reference: Reference, sizes: Sizes, domains: Mapping[str, Domain]) -> bool:
    random = np.random.default_rng(0)
    inputs = {
        name: it.admit(2 * random.standard_normal(sizes[name])) for name, it in domains.items()
    }
    try:
        outputs = arrays_from(reference.model.reference(reference.bits(inputs), False, 0))
    except InputError:
        return True  # another range would not help
    return not any(np.isnan(it).any() for it in outputs.values() if is_float(it.dtype))


def _natural(reference: Reference, sizes: Sizes, allowed: dict[str, Domain]) -> dict[str, Domain]:
    """One NaN can spread over a whole output, and leave nothing to judge."""
    floats = [name for name, it in allowed.items() if it.varies_floats]
    if _is_number(reference, sizes, allowed):
        return allowed
    for bounds in _NATURAL_RANGES:
        domains = allowed | {name: allowed[name].within(*bounds) for name in floats}
        if _is_number(reference, sizes, domains):
            break
    else:
        return allowed
    for name in floats:
        for wider in [(-inf, inf), *_NATURAL_RANGES[: _NATURAL_RANGES.index(bounds)]]:
            if _is_number(
                reference, sizes, tried := domains | {name: allowed[name].within(*wider)}
            ):
                domains = tried
                break
    return domains


def operands_at(reference: Reference, sizes: Sizes, stated: Mapping[str, Domain]) -> Operands:
    """InputError if the model does not take these shapes."""
    examples: Arrays = {name: resized(it, sizes[name]) for name, it in reference.examples.items()}
    sample = examples or {name: np.ones(sizes[name], it) for name, it in reference.dtypes.items()}
    uses, longest_sum, *has = _core.uses(reference.model, reference.bits(sample))
    allowed = {}
    for name, dtype in reference.dtypes.items():
        limit, _, decides_shapes, _ = uses.get(name, _UNUSED)
        domain, example = stated.get(name, Domain(dtype)), reference.examples.get(name)
        if decides_shapes and not domain.is_bounded:
            if example is None:
                raise InputError(
                    f"the values of {name!r} decide shapes, so pass examples as inputs="
                )
            domain = replace(domain, example=example)
        elif limit:
            if domain.low >= limit or domain.high < -limit:
                raise InputError(f"{name!r} holds indices below {limit}, but its domain has none")
            domain = domain.within(-limit if domain.is_bounded else 0, limit - 1)
        elif not domain.is_bounded and example is not None and dtype.kind in "iu":
            is_mask = example.any() and example.min() >= 0 and example.max() <= 1
            domain = domain.within(0, 1) if is_mask else domain
        allowed[name] = domain
    natural = _natural(reference, sizes, allowed)
    by_name = {}
    for name, domain in allowed.items():
        limit, terms, _, thresholds = uses.get(name, _UNUSED)
        # A label that a loss ignores may lie outside the classes.
        own = stated.get(name, Domain(domain.dtype))
        kept = sorted(it for it in thresholds if own.example is None and own.low <= it <= own.high)
        by_name[name] = Operand(sizes[name], domain, natural[name], terms, limit > 0, kept)
    return Operands(by_name, longest_sum, *map(bool, has))
