"""Assertions for pytest and unittest that need no tolerance."""

import os

from veritune._arguments import Examples, Model
from veritune._diagnose import diagnose
from veritune._suspects import Result, Runner

__all__ = ["assert_correct"]


def assert_correct(
    model: Model, inputs: Examples, *, actual: Result | Runner | os.PathLike[str]
) -> None:
    """Fail, with the diagnosis as the message, unless `actual` is what the model computes.

    `actual` is any result or runner that `veritune.diagnose` takes. There is no `desired` to
    confuse it with: that comes from the float64 reference, and the tolerance from the noise.
    """
    __tracebackhide__ = True
    diagnosis = diagnose(model, inputs, {"actual": actual})
    if not diagnosis.correct:
        raise AssertionError(str(diagnosis))
