"""Reads from an exported program what PyTorch assumed of its inputs' sizes."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import keystr, tree_leaves_with_path
from torch.utils._sympy.printers import PythonPrinter

from veritune._arguments import Shape
from veritune._errors import UnsupportedError
from veritune._frameworks.guards import Guard, size_of

_SQUEEZES = (torch.squeeze, torch.Tensor.squeeze, torch.Tensor.squeeze_)


class GuardingSqueezes(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """The exporter takes it that `squeeze` leaves an open dimension alone, and records nothing."""

    def __torch_function__(
        self, function: Any, _types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if function in _SQUEEZES:
            named = dict(zip(("input", "dim"), arguments, strict=False)) | keywords
            shape = named["input"].shape
            axes = named.get("dim", range(len(shape))) if shape else []
            for axis in [axes] if isinstance(axes, int) else axes:
                if getattr(getattr(shape[axis], "node", None), "hint", None) is not None:
                    bool(shape[axis] == 1)  # asking makes it a guard
        return function(*arguments, **keywords)


def input_values(program: Any) -> list[Any]:
    """For each input a fake tensor, or the constant that the program was exported for."""
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    return [
        placeholders[spec.arg.name].meta["val"]
        for spec in program.graph_signature.input_specs
        if spec.kind == torch.export.graph_signature.InputKind.USER_INPUT
    ]


def _symbolic_sizes(fakes: Mapping[str, Any]) -> dict[str, Any]:
    return {
        size_of(name, axis): extent.node
        for name, fake in fakes.items()
        for axis, extent in enumerate(fake.shape)
        if isinstance(extent, torch.SymInt)
    }


def _definitions(sizes: Mapping[str, Any]) -> dict[Any, str]:
    """Each symbol in terms of the sizes. That of a derived `Dim` may be none of them itself."""
    found = {it.expr: size for size, it in reversed(list(sizes.items())) if it.expr.is_Symbol}
    for size, node in sizes.items():
        offset, rest = node.expr.as_coeff_Add()
        factor, symbol = rest.as_coeff_Mul()
        if symbol.is_Symbol and symbol not in found:
            shifted = f"({size} - {offset})" if offset else size
            found[symbol] = shifted if factor == 1 else f"({shifted} // {factor})"
    return found


def _recorded(program: Any, environment: Any) -> Iterator[Any]:
    """What tracing and conversion relied on. A file keeps only the assertions in its graph."""
    yield from (guard.expr for guard in environment.guards)
    for assertions in environment.deferred_runtime_asserts.values():
        yield from (assertion.expr for assertion in assertions)
    for node in program.graph.find_nodes(
        op="call_function", target=torch.ops.aten._assert_scalar.default
    ):
        condition = getattr(node.args[0], "meta", {}).get("val")
        if isinstance(condition, torch.SymBool):
            yield condition.node._expr  # as it was, before it was known to hold


def _guards(program: Any, fakes: Mapping[str, Any]) -> Iterator[Guard]:
    """The ranges, the relations between sizes, and what was recorded."""
    sizes = _symbolic_sizes(fakes)
    if not sizes:
        return
    definitions = _definitions(sizes)

    class Printer(PythonPrinter):  # type: ignore[misc]
        def _print_Symbol(self, symbol: Any) -> str:  # noqa: N802
            return definitions[symbol]

    for size, node in sizes.items():
        if not node.expr.free_symbols <= definitions.keys():
            raise UnsupportedError(f"PyTorch found {size} to be {node.expr}, which is not known")
        if (definition := Printer().doprint(node.expr)) != size:
            yield f"{size} == {definition}"
        if bounds := program.range_constraints.get(node.expr):
            if bounds.lower > 0:
                yield f"{size} >= {bounds.lower}"
            if bounds.upper < sys.maxsize - 1:
                yield f"{size} <= {bounds.upper}"
    environment = next(iter(sizes.values())).shape_env
    for condition in map(environment.replace, list(_recorded(program, environment))):
        # The others are about values, and the model itself fails where they do.
        if condition.free_symbols and condition.free_symbols <= definitions.keys():
            yield Printer().doprint(condition)


def guards_of_module(program: Any, shapes: Mapping[str, Shape]) -> list[Guard]:
    """Of a module's trace, in which a size that `shapes` leaves open may have become fixed."""
    fakes = dict(zip(shapes, input_values(program), strict=True))
    fixed = [
        f"{size_of(name, axis)} == {extent}"
        for name, fake in fakes.items()
        for axis, extent in enumerate(fake.shape)
        if isinstance(extent, int) and not isinstance(shapes[name][axis], int)
    ]
    # Whatever a range says, a symbol is positive, so a test for 0 leaves no guard.
    positive = [f"{size} >= 1" for size in _symbolic_sizes(fakes)]
    return list(dict.fromkeys([*fixed, *_guards(program, fakes), *positive]))


def _sources(arguments: Mapping[str, Any], fakes: Mapping[str, Any]) -> dict[str, str]:
    """The inputs' names, by the ways in which a guard's code may refer to them."""
    names = {id(fake): name for name, fake in fakes.items()}
    sources = {}
    for position, (path, leaf) in enumerate(tree_leaves_with_path(arguments)):
        if id(leaf) in names:
            sources[f"L{keystr(path)}"] = sources[f"L['flat_args'][{position}]"] = names[id(leaf)]
            starred = re.sub(r"^\['(\w+)_(\d+)'\]", r"['\1'][\2]", keystr(path))  # in *args
            sources.setdefault(f"L{starred}", names[id(leaf)])
    return sources


def guards_of_program(
    program: Any, arguments: Mapping[str, Any], fakes: Mapping[str, Any]
) -> list[Guard]:
    """Of a program that may come from a file, which keeps the guards of its trace as code."""
    sources = _sources(arguments, fakes)

    def as_size(found: re.Match[str]) -> str:
        unstarred = re.sub(r"^L\['\w+'\]", "L", found[1])  # in **kwargs
        name = sources.get(found[1]) or sources.get(unstarred)
        return size_of(name, int(found[2])) if name else found[0]

    size = re.compile(r"\b(L\[.*?)\.size\(\)\[(\d+)\]")
    kept = [size.sub(as_size, code) for code in program._guards_code if "L[" in code]
    return list(dict.fromkeys([*_guards(program, fakes), *kept]))
