"""The inputs that a decoder takes beside its cache."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veritune._errors import UnsupportedError
from veritune._ports import TensorType

# From the new tokens, and the number of those before them.
_MAKERS: dict[str, Callable[[Sequence[int], int], ArrayLike]] = {
    "input_ids": lambda ids, _: [ids],
    "attention_mask": lambda ids, past: np.ones((1, past + len(ids)), np.int64),
    "position_ids": lambda ids, past: np.arange(past, past + len(ids))[None],
    "cache_position": lambda ids, past: np.arange(past, past + len(ids)),
    "use_cache_branch": lambda _, past: [past > 0],
    "num_logits_to_keep": lambda _, __: 1,
}


class Steps:
    def __init__(self, inputs: Mapping[str, TensorType]) -> None:
        if unknown := [name for name in inputs if name not in _MAKERS]:
            raise UnsupportedError(
                f"a Decoder has nothing to give to the input {unknown[0]!r}; use Module.state"
            )
        self._dtypes = {name: port.dtype for name, port in inputs.items()}

    def inputs(self, ids: Sequence[int], past: int) -> dict[str, NDArray[Any]]:
        return {
            name: np.asarray(_MAKERS[name](ids, past), dtype)
            for name, dtype in self._dtypes.items()
        }
