"""The values that a kernel's author allows for each input."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil, floor, inf
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veritune._errors import InputError
from veritune._frameworks.examples import resized

Stated = str | tuple[float, float]
Domains = str | Mapping[str | int, Stated] | None


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def number_info(dtype: np.dtype[Any]) -> Any:
    """Its `finfo` or `iinfo`."""
    library: Any = np if dtype.isbuiltin == 1 else importlib.import_module("ml_dtypes")
    return library.finfo(dtype) if is_float(dtype) else library.iinfo(dtype)


@dataclass(frozen=True, eq=False)
class Domain:
    """An infinity belongs to it if it is a bound, and `has_infinities`."""

    dtype: np.dtype[Any]
    low: float = -inf
    high: float = inf
    has_infinities: bool = True
    has_nan: bool = True
    example: NDArray[Any] | None = None  # the only value, if it is held

    @property
    def varies_floats(self) -> bool:
        return self.example is None and is_float(self.dtype)

    @property
    def is_bounded(self) -> bool:
        return self.example is not None or self.low > -inf or self.high < inf

    def within(self, low: float, high: float) -> "Domain":
        low, high = max(self.low, low), min(self.high, high)
        return replace(self, low=low, high=high) if low <= high else self

    def finite_bounds(self) -> tuple[float, float]:
        """Its least and its largest finite number."""
        if self.dtype.kind == "b":
            return float(self.low > 0), float(self.high >= 1)
        info = number_info(self.dtype)
        if not is_float(self.dtype):
            # Past 2^62, a float64 could round to an integer that the dtype cannot hold.
            low, high = max(self.low, info.min, -(2**62)), min(self.high, info.max, 2**62)
            return float(ceil(low)), float(floor(high))
        ends = np.array([max(self.low, float(info.min)), min(self.high, float(info.max))])
        stored = ends.astype(self.dtype)
        is_outside = (stored.astype(np.float64) - ends) * [1, -1] < 0
        inwards = np.nextafter(stored, np.array([inf, -inf]).astype(self.dtype))
        low, high = np.where(is_outside, inwards, stored).astype(np.float64).tolist()
        return low, high

    def admit(self, values: NDArray[np.float64]) -> NDArray[Any]:
        """The values in its dtype. One that lies outside is reflected at the bounds."""
        if self.example is not None:
            return resized(self.example, values.shape)
        low, high = self.finite_bounds()
        if self.dtype.kind == "b":
            return np.asarray(np.clip(values > 0, low, high), bool)
        values = values if is_float(self.dtype) else np.rint(values)
        if low == high:
            return np.full(values.shape, low).astype(self.dtype)
        with np.errstate(all="ignore"):
            beyond = np.maximum(low - values, values - high) % (2 * (high - low))
            inwards = np.minimum(beyond, 2 * (high - low) - beyond)
            folded = np.where(values < low, low + inwards, high - inwards)
        return np.asarray(np.where((values < low) | (values > high), folded, values)).astype(
            self.dtype
        )


def _stated(name: str, dtype: np.dtype[Any], stated: Any, example: NDArray[Any] | None) -> Domain:
    if isinstance(stated, str) and stated == "finite":
        return Domain(dtype, has_infinities=False, has_nan=False)
    if isinstance(stated, str) and stated == "example":
        if example is None:
            raise InputError(f"{name!r} is to keep its example, but there is none: pass inputs=")
        return Domain(dtype, example=example)
    if not (
        isinstance(stated, tuple | list)
        and len(stated) == 2
        and all(isinstance(bound, Real) for bound in stated)
    ):
        raise InputError(
            f"the domain of {name!r} must be (low, high), 'finite' or 'example', not {stated!r:.60}"
        )
    low, high = (it if abs(it) < 1e308 or it != it else inf if it > 0 else -inf for it in stated)
    domain = Domain(dtype, float(low), float(high), has_nan=False)
    is_empty = not domain.low <= domain.high or domain.low == inf or domain.high == -inf
    if is_empty or np.greater(*domain.finite_bounds()):
        raise InputError(f"the domain of {name!r}, {tuple(stated)}, holds no finite {dtype}")
    if example is not None and not ((example >= domain.low) & (example <= domain.high)).all():
        raise InputError(f"the example of {name!r} is not within its domain, {tuple(stated)}")
    return domain


def stated_domains(
    domains: Domains, dtypes: Mapping[str, np.dtype[Any]], examples: Mapping[str, NDArray[Any]]
) -> dict[str, Domain]:
    """Of the inputs for which one is stated, by name or by position."""
    names = list(dtypes)
    if isinstance(domains, str):
        domains = dict.fromkeys(names, domains)
    if not isinstance(domains, Mapping | None):
        raise InputError(f"domain must be 'finite' or a dict by input, not {domains!r:.60}")
    stated = {}
    for key, own in (domains or {}).items():
        name = names[key] if isinstance(key, int) and 0 <= key < len(names) else str(key)
        if name not in dtypes:
            raise InputError(f"the domain names {key!r}, but the model takes {names}")
        stated[name] = _stated(name, dtypes[name], own, examples.get(name))
    return stated
