import math

import numpy as np
from numpy.typing import NDArray

from veritune._arguments import to_count
from veritune._errors import InputError


class Sampler:
    """Picks each next token from its logits. Of equal ones, the lowest number comes first."""

    def __init__(
        self, temperature: float, top_k: int | None, top_p: float, seed: int | None
    ) -> None:
        if not isinstance(temperature, int | float | np.number) or not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {temperature!r:.60}")
        if not isinstance(top_p, int | float | np.number) or not 0 < top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {top_p!r:.60}")
        if top_k is not None and to_count("top_k", top_k) < 1:
            raise InputError("top_k must be at least 1")
        self._temperature = float(temperature)
        self._top_k = top_k
        self._top_p = float(top_p)
        self._random = np.random.default_rng(None if seed is None else to_count("seed", seed))

    def __call__(self, logits: NDArray[np.floating]) -> int:
        best = int(np.argmax(logits))
        if not np.isfinite(logits[best]):
            raise InputError(f"the model gives the logit {logits[best]}, so no token is likeliest")
        if self._temperature == 0:
            return best
        tokens = np.arange(len(logits))
        if self._top_k is not None and self._top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self._top_k)[-self._top_k])
        if self._top_k is not None or self._top_p < 1:
            tokens = tokens[np.argsort(-logits[tokens], kind="stable")][: self._top_k]
        gaps = logits[tokens].astype(np.float64) - logits[best]
        with np.errstate(over="ignore"):
            shares = np.cumsum(np.exp(gaps / self._temperature))
        kept = shares[np.searchsorted(shares, self._top_p * shares[-1])]
        return int(tokens[np.searchsorted(shares, self._random.random() * kept, side="right")])
