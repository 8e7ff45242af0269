"""The judge with PyTorch's modules and functions as references."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import veritune


def test_the_example_in_the_readme(capsys):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    exec(readme.split("test_torch_judge.py -->\n```python")[1].split("```")[0], {})
    text = capsys.readouterr().out
    assert text.startswith("wrong")
    assert "Subtract the maximum" in text


def test_a_function_is_a_reference_and_the_kernel_gets_tensors():
    def reference(x, weight):
        return torch.nn.functional.silu(x @ weight)

    def fused(x, weight):
        assert (x.dtype, x.is_contiguous(), x.data_ptr() % 16) == (torch.bfloat16, True, 0)
        product = x.float() @ weight.float()
        return (product * product.sigmoid()).bfloat16()

    examples = torch.randn(8, 96).bfloat16(), torch.randn(96, 24).bfloat16()
    judgement = veritune.judge(fused, reference, examples)
    assert judgement, judgement


def test_autocast_is_named_and_open_axes_show_a_tail():
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 32)
    x = torch.randn(16, 64)
    judgement = veritune.judge(torch.autocast("cpu")(layer), layer, x)
    assert (judgement.verdict, judgement.cause) == ("reduced-precision", "bf16"), judgement

    def by_fours(x):
        y = torch.zeros(len(x), 32)
        y[: len(x) // 4 * 4] = layer(x[: len(x) // 4 * 4])
        return y

    assert veritune.judge(by_fours, layer, x)
    judgement = veritune.judge(by_fours, layer, x, shapes={"input": ("rows", 64)})
    assert (judgement.verdict, judgement.inputs["input"].shape) == ("wrong", (1, 64))


def test_ties_that_pytorch_leaves_open_are_not_judged():
    def by_sorting(x):
        return tuple(it[:, :3] for it in x.sort(descending=True, stable=True))

    def top(x):
        return tuple(x.topk(3))

    for kernel in (top, by_sorting):
        judgement = veritune.judge(kernel, top, torch.randn(5, 200))
        assert judgement, judgement


@pytest.mark.parametrize(("name", "status"), [("relu_", 1), ("abs", 1), ("relu", 0)])
def test_the_script_gives_tensors(name, status):
    judgement = veritune.judge(torch.relu_, torch.relu, torch.randn(4, 5))
    assert judgement.cause == "changed-input"
    judgement.save_script("again.py")
    assert subprocess.run([sys.executable, "again.py", f"torch:{name}"]).returncode == status
