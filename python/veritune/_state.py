from typing import Any

from numpy.typing import NDArray

from veritune import _core
from veritune._arguments import PathLike, to_count, to_path
from veritune._ports import Inputs, Outputs, Port, arrays_from, from_bits, strings_among, to_bits
from veritune._run_options import AnyRunOptions, run_with


class State:
    """A model's runs, of which each gets some outputs of the one before as inputs.

    `Module.state` makes one. A module's states share its weights, and may run at once.
    """

    def __init__(self, native: _core.State, inputs: list[Port], outputs: list[Port]) -> None:
        self._native = native
        self._inputs = inputs
        carried = native.carried
        self._outputs = [port for port in outputs if port.name not in carried]

    @property
    def carried(self) -> dict[str, str]:
        """Each carried output, and the input that it feeds."""
        return self._native.carried

    @property
    def length(self) -> int:
        """How many positions its cache holds."""
        return self._native.length

    def run(self, inputs: Inputs, options: AnyRunOptions | None = None) -> Outputs:
        """As `Module.run`, without the carried tensors. A run that fails changes nothing.

        A carried tensor starts as zeros, or as an empty cache. To start from anything else, give
        it among the inputs, which replaces what the state holds.
        """
        run, bits = self._native.run, to_bits(inputs, self._inputs)
        outputs = run(bits) if options is None else run_with(options, run, bits)
        return from_bits(outputs, self._outputs, strings_among(inputs, self._inputs))

    def truncate(self, length: int) -> None:
        """Forget all positions from `length` on.

        It is an InputError if the runs have done more than append, as a recurrent model's do.
        """
        self._native.truncate(to_count("length", length))

    def reset(self) -> None:
        """Forget everything, as if nothing had run."""
        self._native.reset()

    def tensors(self) -> dict[str, NDArray[Any]]:
        """Copies of the carried tensors, by their inputs' names."""
        return arrays_from(self._native.tensors())

    def save(self, path: PathLike) -> None:
        """Write a .vtm artifact of what its runs have compiled, without the carried tensors.

        That artifact runs only in a state, also from C.
        """
        self._native.save(to_path("path", path))
