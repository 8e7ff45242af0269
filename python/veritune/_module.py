from collections.abc import Iterable, Mapping

from veritune import _core
from veritune._arguments import PathLike, to_count, to_path, to_text
from veritune._codings import Strings
from veritune._errors import InputError
from veritune._ports import (
    Inputs,
    Outputs,
    TensorType,
    by_place,
    from_bits,
    strings_among,
    to_ports,
    types_of,
)
from veritune._run_options import AnyRunOptions, run_with
from veritune._state import State


class Module:
    """A compiled and checked model. `compile`, `tune` and `load` make one."""

    def __init__(self, native: _core.Session) -> None:
        self._native = native
        self._inputs = to_ports(native.declared_inputs)
        self._outputs = to_ports(native.declared_outputs)
        self._coded = [(port.name, port.coding) for port in self._outputs if port.coding]
        self._is_plain = not any(port.coding for port in self._inputs) and all(
            port.dtype not in ("", "bfloat16") and not port.is_sequence and not port.is_optional
            for port in self._outputs
        )

    @property
    def inputs(self) -> dict[str, TensorType]:
        """The inputs that a run needs, by name, in the model's order.

        If the module was compiled for one set of shapes, they have those.
        """
        return types_of([port for port in to_ports(self._native.inputs) if not port.is_optional])

    @property
    def outputs(self) -> dict[str, TensorType]:
        """The outputs by name, in the model's order."""
        return types_of(to_ports(self._native.outputs))

    @property
    def strings(self) -> list[str]:
        """If a port holds strings, those that the model knows. In C, each is its position here."""
        codings = (port.coding for port in [*self._inputs, *self._outputs])
        return next((list(it.table) for it in codings if isinstance(it, Strings)), [])

    @property
    def threads(self) -> int:
        """How many threads a run uses."""
        return self._native.threads

    @property
    def target(self) -> str:
        """What its code is for: "cpu", "opencl", "cuda" or "vulkan"."""
        return self._native.target

    @property
    def device(self) -> str:
        """The name of the device that it was checked on."""
        return self._native.device

    def run(self, inputs: Inputs, options: AnyRunOptions | None = None) -> Outputs:
        """Run the model on arrays by name, and return new arrays by name.

        The arrays may have any memory layout, but need the model's dtypes. What the shapes need is
        compiled on the way, unless the module is an artifact's. A sequence is a list of arrays,
        and an empty optional is None. The GIL is released meanwhile. Calls from several threads
        overlap, and a module goes on working in the child of a fork, if it runs on the CPU.
        Setting `terminate` in its `RunOptions` ends a run with CancelledError.

        An input may be any tensor in the CPU's memory that has `__dlpack__`, such as PyTorch's, and
        is read in place if it is contiguous. `torch.from_dlpack` takes an output without a copy.
        A module for CUDA also takes tensors on its GPU, and its outputs are then `GpuArray`s.
        """
        return self._run_plain(inputs, options) or self._run_converted(inputs, options)

    def _run_plain(self, inputs: object, options: AnyRunOptions | None) -> Outputs | None:
        """None if anything needs converting, which takes longer than a small model does."""
        if not self._is_plain:
            return None
        run = self._native.run_plain
        outputs = run(inputs) if options is None else run_with(options, run, inputs)
        if outputs:
            for name, coding in self._coded:
                outputs[name] = coding.decode(outputs[name], ())
        return outputs

    def _run_converted(self, inputs: Inputs, options: AnyRunOptions | None) -> Outputs:
        run, placed = self._native.run, by_place(inputs, self._inputs)
        outputs = run(*placed) if options is None else run_with(options, run, *placed)
        return from_bits(outputs, self._outputs, strings_among(inputs, self._inputs))

    def state(
        self, carried: Mapping[str, str] | None = None, *, last: str | Iterable[str] = ()
    ) -> State:
        """Start a series of runs that pass tensors on, such as a decoder's cache.

        Args:
            carried: Each output to carry, and the input that it feeds. By default they pair by
                their usual names, such as "present.0.key" and "past_key_values.0.key".
            last: Outputs of [batch, position, feature] of which only the last position is wanted,
                such as "logits". The others are then not computed.
        """
        if not isinstance(carried, Mapping | None):
            raise InputError(f"carried must map outputs to inputs, not {carried!r:.60}")
        pairs = {to_text(output): to_text(name) for output, name in (carried or {}).items()}
        names = {to_text(name) for name in ([last] if isinstance(last, str) else last)}
        return State(_core.State.of(self._native, pairs, names), self._inputs, self._outputs)

    def seed(self, seed: int) -> None:
        """Make the model's random numbers repeatable.

        Each run still draws new ones. The runs after this call draw what those after any other call
        with the same seed do, on every target.
        """
        self._native.seed(to_count("seed", seed))

    def save(self, path: PathLike) -> None:
        """Write a .vtm artifact of all the shapes that it holds.

        An artifact at that path is replaced atomically. Any other file is an InputError.
        """
        self._native.save(to_path("path", path))

    def __repr__(self) -> str:
        return f"<veritune.Module {list(self.inputs)} -> {list(self.outputs)}>"
