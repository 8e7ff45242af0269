from collections.abc import Sequence

from veritune._arguments import Examples, Model, Shapes
from veritune._judging.domain import Domains
from veritune._judging.judgement import KernelJudgement
from veritune._judging.kernels import Kernel
from veritune._judging.suite import Suite


def judge(
    kernel: Kernel,
    reference: Model,
    inputs: Examples = None,
    *,
    shapes: Shapes | Sequence[Shapes] | None = None,
    domain: Domains = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> KernelJudgement:
    """Say whether a kernel computes a reference, on inputs that are chosen to expose faults.

    Args:
        kernel: A function that takes the inputs in order, and returns the outputs. It gets arrays,
            or for a PyTorch reference tensors on the examples' device. Or a command with {inputs}
            and {outputs}, or the name of one of `diagnose`'s runners.
        reference: Whatever `compile` takes, or a function of PyTorch's tensors.
        inputs: Examples, where the reference does not fix the shapes. They are one of the probes.
        shapes: As for `compile`, but a range may have a step. Open axes get extents with tails.
        domain: What the kernel need not take. For an input, by name or position: `(low, high)`,
            "finite", or "example" to keep that. "finite" alone applies to all inputs.
        seed: Another one draws other probes of the same kinds.
        time_limit: Seconds after which a command counts as hanging; by default 300.
    """
    return Suite(reference, inputs, shapes, domain, seed).judge(kernel, time_limit=time_limit)
