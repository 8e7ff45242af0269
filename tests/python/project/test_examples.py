"""The scripts for the four failures. test_manual.py runs the examples in the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from backends import CUDA, ROOT
from faults import faulty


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
