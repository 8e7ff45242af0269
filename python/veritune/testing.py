"""Assertions for pytest and unittest that need no tolerance."""

import os
from collections.abc import Sequence

from veritune._arguments import Examples, Model, PathLike, Shapes, to_count
from veritune._diagnose import diagnose
from veritune._judging.domain import Domains
from veritune._judging.judge import judge
from veritune._judging.kernels import Kernel
from veritune._suspects import Result, Runner

__all__ = ["assert_correct", "assert_kernel"]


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


def assert_kernel(
    kernel: Kernel,
    reference: Model,
    inputs: Examples = None,
    *,
    shapes: Shapes | Sequence[Shapes] | None = None,
    domain: Domains = None,
    seed: int = 0,
    mantissa_bits: int | None = None,
    script: PathLike | None = None,
) -> None:
    """Fail, with the judgement as the message, unless `veritune.judge` finds the kernel correct.

    With `mantissa_bits`, a reduced precision that keeps as many passes too. A failure is written
    to `script`. The other arguments are those of `judge`.
    """
    __tracebackhide__ = True
    least = None if mantissa_bits is None else to_count("mantissa_bits", mantissa_bits)
    judgement = judge(kernel, reference, inputs, shapes=shapes, domain=domain, seed=seed)
    kept = judgement.mantissa_bits
    if judgement or (least is not None and kept is not None and kept >= least):
        return
    if script is not None and judgement.inputs is not None:
        judgement.save_script(script)
    raise AssertionError(str(judgement))
