"""The scripts for the four failures, and the commands that the README and the guide to TVM give."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from backends import CUDA, ROOT
from faults import faulty
from models import assert_same, run_onnxruntime


def output_of(script, *words):
    command = [sys.executable, ROOT / "examples/failures" / script, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def verdicts_in(output):
    return dict(re.findall(r"^(\w+): (correct|wrong|[a-z]+-[a-z]+)\b", output, re.MULTILINE))


@pytest.mark.usefixtures("drivers")
def test_a_faulty_driver(small_network, setenv):
    setenv(faulty(1, kinds="refuse"))
    output = output_of("a_faulty_driver.py", small_network[0], 32, "opencl", "exec:env#pocl")
    assert "'build-failed':" in output
    assert (Path(re.search("for the vendor: (.*)", output)[1]) / "reproducer.c").exists()
    assert re.search('refused: .*"input".*"data"', output)
    assert verdicts_in(output) == {"tuned": "correct"}


@pytest.mark.usefixtures("drivers")
def test_an_impossible_speed(setenv):
    setenv(faulty(1, share=0.5, kinds="skip"))
    output = output_of("b_impossible_speed.py", "opencl", "pocl")
    assert "'wrong-output':" in output
    assert verdicts_in(output) == {"tuned": "correct"}


def test_a_wrong_oracle():
    output = output_of("c_wrong_oracle.py")
    assert verdicts_in(output) == {"compiled": "correct", "oracle": "reduced-precision"}
    assert "TF32" in output


def test_an_undefined_shift(setenv):
    CUDA.select(setenv)
    output = output_of("d_undefined_shift.py", "bug", "opencl", "cuda", "vulkan")
    assert "1 answer on cpu, opencl, cuda, vulkan\nx86 differs in 169 of 200" in output
    assert verdicts_in(output)["x86"] == "undefined-behavior"
    assert "BitShift" in output
    assert "reduced to 1 node" in output


def blocks_of(page, language):
    """But those that build or install, or need a framework, which other make targets run."""
    blocks = re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [it for it in blocks if not re.search(r"^(make|git) |import torch", it, re.MULTILINE)]


@pytest.mark.parametrize("page", ["README.md", "docs/tvm.md"])
def test_the_commands_on_a_page(page, small_network):
    source, feeds = small_network
    shutil.copy(source, "mobilenet.onnx")
    shutil.copy(source.with_name("in.npz"), "inputs.npz")
    expected = run_onnxruntime(source, feeds)
    commands, programs = blocks_of(page, "sh"), blocks_of(page, "python")
    assert commands
    assert programs
    script = "".join(commands).replace("--budget 60s", "--budget 2s")
    subprocess.run(["sh", "-ec", script], check=True)
    assert_same(dict(np.load("out.npz")), expected)
    for program in programs:
        names = {}
        exec(program.replace("budget=60", "budget=2"), names)
        assert_same(names["outputs"], expected)


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub("```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
                assert anchor in slugs, (page.name, file, anchor)
