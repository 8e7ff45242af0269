"""TIR's scalar operators and intrinsics, as primitives. Each takes a graph and its operands."""

import math
from collections.abc import Callable

from veritune.tvm._graph import FLOATS, Graph, Value

Operator = Callable[..., Value]


def primitive(op: str) -> Operator:
    return lambda graph, *operands: graph.apply(op, *operands)


def logical_not(g: Graph, a: Value) -> Value:
    return g.apply("equal", a, 0)


def less_or_equal(g: Graph, a: Value, b: Value) -> Value:
    return g.apply("bit_or", g.apply("less", a, b), g.apply("equal", a, b))


def floor_mod(g: Graph, a: Value, b: Value) -> Value:
    rest = g.apply("rem", a, b)
    signs_differ = g.apply("bit_xor", g.apply("less", rest, 0), g.apply("less", b, 0))
    wraps = g.apply("bit_and", signs_differ, logical_not(g, g.apply("equal", rest, 0)))
    return g.apply("select", wraps, g.apply("add", rest, b), rest)


def floor_div(g: Graph, a: Value, b: Value) -> Value:
    quotient = g.apply("div", a, b)
    if a.dtype in FLOATS:
        return g.apply("floor", quotient)
    truncates = g.apply("equal", floor_mod(g, a, b), g.apply("rem", a, b))
    return g.apply("select", truncates, quotient, g.apply("sub", quotient, 1))


def ceil(g: Graph, a: Value) -> Value:
    return g.apply("neg", g.apply("floor", g.apply("neg", a)))


def trunc(g: Graph, a: Value) -> Value:
    return g.apply("select", g.apply("less", a, 0), ceil(g, a), g.apply("floor", a))


def sigmoid(g: Graph, a: Value) -> Value:
    return g.apply("div", 1, g.apply("add", 1, g.apply("exp", g.apply("neg", a))))


def bitwise_not(g: Graph, a: Value) -> Value:
    if a.dtype == "bool":
        return logical_not(g, a)
    return g.apply("sub", g.apply("neg", a), 1)


# By the name of the expression's class, or of the intrinsic that it calls.
OPERATORS: dict[str, Operator] = {
    **{name: primitive(name.lower()) for name in ("Add", "Sub", "Mul", "Div", "Min", "Max")},
    **{name: primitive(name) for name in ("exp", "log", "log1p", "sqrt", "pow", "erf", "floor")},
    **{name: primitive(name) for name in ("sin", "cos", "atan", "tanh", "round")},
    "Mod": primitive("rem"),
    "FloorDiv": floor_div,
    "FloorMod": floor_mod,
    "EQ": primitive("equal"),
    "NE": lambda g, a, b: logical_not(g, g.apply("equal", a, b)),
    "LT": primitive("less"),
    "LE": less_or_equal,
    "GT": lambda g, a, b: g.apply("less", b, a),
    "GE": lambda g, a, b: less_or_equal(g, b, a),
    "And": primitive("bit_and"),
    "Or": primitive("bit_or"),
    "Not": logical_not,
    "BitwiseAnd": primitive("bit_and"),
    "BitwiseOr": primitive("bit_or"),
    "BitwiseXor": primitive("bit_xor"),
    "BitwiseNot": bitwise_not,
    "LShift": primitive("shift_left"),
    "RShift": primitive("shift_right"),
    "Select": primitive("select"),
    "if_then_else": primitive("select"),
    "likely": lambda g, a: a,
    "fabs": primitive("abs"),
    "fmod": primitive("rem"),
    "isnan": primitive("is_nan"),
    "nearbyint": primitive("round"),
    "ceil": ceil,
    "trunc": trunc,
    "sigmoid": sigmoid,
    "rsqrt": lambda g, a: g.apply("div", 1, g.apply("sqrt", a)),
    "tan": lambda g, a: g.apply("div", g.apply("sin", a), g.apply("cos", a)),
    "exp2": lambda g, a: g.apply("pow", 2, a),
    "exp10": lambda g, a: g.apply("pow", 10, a),
    "log2": lambda g, a: g.apply("div", g.apply("log", a), math.log(2)),
    "log10": lambda g, a: g.apply("div", g.apply("log", a), math.log(10)),
    "fma": lambda g, a, b, c: g.apply("add", g.apply("mul", a, b), c),
}
