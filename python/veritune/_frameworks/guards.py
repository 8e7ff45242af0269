"""Guards: the conditions on the inputs' sizes under which a trace computes what its model does.

They become nodes of the ONNX graph, and so hold wherever it goes. The importer knows all sizes, so
it decides them once for each set of shapes, and they cost a run nothing.
"""

import ast
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from veritune._errors import UnsupportedError
from veritune._frameworks.examples import Sizes

# A Python expression in `size_of`s, as PyTorch prints them.
Guard = str


class _Size(NamedTuple):
    name: str
    axis: int


class _Operation(NamedTuple):
    operator: str  # ONNX's
    operands: tuple[Any, ...]  # of `_Term`s


# All are float64, which holds any size exactly. False is 0, and true is 1.
_Term = float | _Size | _Operation

_OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Equal": np.equal,
    "Floor": np.floor,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Pow": np.power,
    "Round": np.rint,
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
}


def _of(operator: str, *operands: _Term) -> _Term:
    return _Operation(operator, operands)


def _unary(operator: str) -> Callable[[_Term], _Term]:
    return lambda a: _of(operator, a)


def _chained(operator: str) -> Callable[..., _Term]:
    return lambda *operands: reduce(lambda a, b: _of(operator, a, b), operands)


def _floor_quotient(a: _Term, b: _Term) -> _Term:
    return _of("Floor", _of("Div", a, b))


# By the name of a function, or of an operator's class in `ast`.
_MEANINGS: dict[str, Callable[..., _Term]] = {
    "Add": _chained("Add"),
    "Sub": _chained("Sub"),
    "Mult": _chained("Mul"),
    "Div": _chained("Div"),
    "Pow": _chained("Pow"),
    "FloorDiv": _floor_quotient,
    "Mod": lambda a, b: _of("Sub", a, _of("Mul", b, _floor_quotient(a, b))),
    "USub": lambda a: _of("Sub", 0.0, a),
    "Eq": _chained("Equal"),
    "NotEq": lambda a, b: _of("Sub", 1.0, _of("Equal", a, b)),
    "Lt": _chained("Less"),
    "LtE": _chained("LessOrEqual"),
    "Gt": lambda a, b: _of("Less", b, a),
    "GtE": lambda a, b: _of("LessOrEqual", b, a),
    "Not": lambda a: _of("Sub", 1.0, a),
    "And": _chained("Min"),
    "Or": _chained("Max"),
    "abs": _unary("Abs"),
    "max": _chained("Max"),
    "min": _chained("Min"),
    "round": _unary("Round"),
    "math.ceil": _unary("Ceil"),
    "math.floor": _unary("Floor"),
    "math.trunc": lambda a: _of("Mul", _of("Sign", a), _of("Floor", _of("Abs", a))),
    "torch._sym_sqrt": _unary("Sqrt"),
    "torch.sym_float": lambda a: a,
}


def size_of(name: str, axis: int) -> str:
    return f"shapes[{name!r}][{axis}]"


def all_of(guards: Iterable[Guard]) -> Guard:
    return " and ".join(f"({guard})" for guard in guards) or "True"


def any_of(guards: Iterable[Guard]) -> Guard:
    return " or ".join(f"({guard})" for guard in guards) or "False"


def text_of(guard: Guard) -> str:
    """For a message."""
    return re.sub(r"shapes\['(.*?)'\]", r"\1.shape", ast.unparse(ast.parse(guard)))


def _term_of(node: ast.expr) -> _Term:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Attribute(ast.Name("math"), "inf"):
            return math.inf
        case ast.Subscript(
            ast.Subscript(ast.Name("shapes"), ast.Constant(str(name))), ast.Constant(int(axis))
        ):
            return _Size(name, axis)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            meaning, operands = type(op).__name__, [left, right]
        case ast.UnaryOp(unary, operand):
            meaning, operands = type(unary).__name__, [operand]
        case ast.BoolOp(junction, operands):
            meaning = type(junction).__name__
        case ast.Call(function, operands, []):
            meaning = ast.unparse(function)
        case _:
            raise KeyError(node)
    return _MEANINGS[meaning](*map(_term_of, operands))


@lru_cache(maxsize=1024)
def _parsed(guard: Guard) -> _Term:
    try:
        return _term_of(ast.parse(guard, mode="eval").body)
    except (KeyError, SyntaxError, TypeError):
        raise UnsupportedError(
            f"the model's trace holds only if {guard}, which Veritune cannot test: "
            "give those sizes fixed values"
        ) from None


def _sizes_in(term: _Term) -> Iterator[_Size]:
    if isinstance(term, _Size):
        yield term
    elif isinstance(term, _Operation):
        for operand in term.operands:
            yield from _sizes_in(operand)


def holds(guard: Guard, shapes: Sizes) -> bool:
    def value_of(term: _Term) -> float:
        if isinstance(term, _Operation):
            return float(_OPERATORS[term.operator](*map(value_of, term.operands)))
        return float(shapes[term.name][term.axis]) if isinstance(term, _Size) else term

    with np.errstate(all="ignore"):
        return value_of(_parsed(guard)) == 1


class GuardNodes:
    """Makes the nodes that test guards. Their tensors' names start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[Any] = []
        self._prefix = prefix
        self._tensors: dict[_Term, str] = {}

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        from onnx.helper import make_node

        output = f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, number: np.number[Any]) -> str:
        from onnx.numpy_helper import from_array

        return self._add("Constant", value=from_array(np.asarray(number)))

    def _tensor_of(self, term: _Term) -> str:
        from onnx import TensorProto

        if term not in self._tensors:
            if isinstance(term, _Size):
                shape = self._add("Shape", term.name)
                tensor = self._add("Gather", shape, self._constant(np.int64(term.axis)))
            elif isinstance(term, _Operation):
                tensor = self._add(term.operator, *map(self._tensor_of, term.operands))
            else:
                tensor = self._constant(np.float64(term))
            self._tensors[term] = self._add("Cast", tensor, to=TensorProto.DOUBLE)
        return self._tensors[term]

    def condition(self, guard: Guard) -> str:
        """The name of a bool that says whether it holds."""
        return self._add("Equal", self._tensor_of(_parsed(guard)), self._tensor_of(1.0))

    def require(self, guard: Guard, message: str) -> None:
        """ONNX has no assertion. But a Reshape can fail, and the error then quotes its name."""
        subject = next(_sizes_in(_parsed(guard))).name
        impossible = self._constant(np.int64(-2))
        shape = self._add("Where", self.condition(guard), self._add("Shape", subject), impossible)
        self._add("Reshape", subject, shape, name=message)
