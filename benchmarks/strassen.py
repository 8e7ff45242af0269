"""One level of Strassen's algorithm beside the plain product, both compiled by Veritune.

It prints their times on DistilBERT's largest products, and the largest error of a result as a
share of its mass, in units of 2^-24, once one row of the input is so many times the others.
"""

import timeit
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import veritune
from engines import THREADS
from single_operators import model_of

STRASSEN = """
    top, bottom = Split<axis = 0, num_outputs = 2>(x)
    a, b = Split<axis = 1, num_outputs = 2>(top)
    c, d = Split<axis = 1, num_outputs = 2>(bottom)
    s1 = Add(a, d)  s2 = Add(c, d)  s5 = Add(a, b)  s6 = Sub(c, a)  s7 = Sub(b, d)
    m1 = MatMul(s1, w1)  m2 = MatMul(s2, w2)  m3 = MatMul(a, w3)  m4 = MatMul(d, w4)
    m5 = MatMul(s5, w5)  m6 = MatMul(s6, w6)  m7 = MatMul(s7, w7)
    p = Add(m1, m4)  q = Sub(p, m5)  y11 = Add(m7, q)  y12 = Add(m3, m5)
    r = Sub(m1, m2)  t = Add(r, m3)  y22 = Add(m6, t)  y21 = Add(m2, m4)
"""
PLAIN = "y = MatMul(x, w1)"


def compiled(body: str, outputs: str, x: NDArray[Any], weights: list[NDArray[Any]]) -> Any:
    constants = {f"w{number}": weight for number, weight in enumerate(weights, 1)}
    return veritune.compile(model_of(body, {"x": x}, constants, outputs), threads=THREADS)


def compare(rows: int, terms: int, columns: int) -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, terms), np.float32)
    w = random.standard_normal((terms, columns), np.float32)
    (e, f), (g, h) = (np.hsplit(half, 2) for half in np.vsplit(w, 2))
    mixed = [e + h, e, f - h, g - e, h, e + f, g + h]
    modules = {
        "plain": compiled(PLAIN, "y", x, [w]),
        "Strassen": compiled(STRASSEN, "y11, y12, y21, y22", x, mixed),
    }

    def run(name: str, x: NDArray[Any] = x) -> list[NDArray[Any]]:
        return list(modules[name].run({"x": x}).values())

    turns = [[timeit.timeit(partial(run, name), number=1) for name in modules] for _ in range(31)]
    for name, seconds in zip(modules, np.median(turns, axis=0), strict=True):
        errors = []
        for outlier in (1, 1e3, 1e6):
            uneven = np.concatenate([x[:1] * np.float32(outlier), x[1:]])
            parts = run(name, uneven)
            y = parts[0] if len(parts) == 1 else np.block([parts[:2], parts[2:]])
            wide = uneven.astype(np.float64)
            error = np.max(np.abs(y - wide @ w) / (np.abs(wide) @ np.abs(w)))
            errors.append(f"{error * 2**24:.0f} at {outlier:g}")
        print(f"{rows}x{terms}x{columns} {name}: {seconds * 1e3:.1f} ms;", ", ".join(errors))


if __name__ == "__main__":
    compare(512, 768, 3072)
    compare(512, 3072, 768)
