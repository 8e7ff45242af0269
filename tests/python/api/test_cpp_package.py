"""An outside C++ program, built against an installation."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx

from elsewhere import ROOT
from models import assert_same, run_onnxruntime


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_example_tunes_runs_and_diagnoses(convolution, tmp_path):
    run("cmake", "--install", ROOT / "build/release", "--prefix", "installed")
    # Nothing may remember where it was installed.
    prefix = Path("installed").rename(tmp_path / "moved here")
    assert {path.name for path in prefix.iterdir()} == {"bin", "include", "lib"}

    # A program's own headers must not be taken for the library's.
    Path("own/support").mkdir(parents=True)
    Path("own/support/error.h").write_text("#error this is the program's own\n")
    flags = f"-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror -I{tmp_path}/own"
    source = ROOT / "examples/cpp"
    run("cmake", "-S", source, "-B", "example", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    run("cmake", "--build", "example")

    # The agent on the PATH would hide a failure to find the installed one.
    command = ["env", "PATH=/none", "example/tune_model", convolution, "in.npz", "a.vtm", "out.npz"]
    assert "8 trials" in run(*command)
    expected = run_onnxruntime(onnx.load(convolution), dict(np.load("in.npz")))
    assert_same(dict(np.load("out.npz")), expected)

    # Shipped with its three companions, the program needs no installation.
    for companion in [prefix / "bin/veritune-agent", *prefix.glob("lib/veritune/*.so")]:
        shutil.copy(companion, "example")
    shutil.rmtree(prefix)
    shutil.rmtree("cache")
    assert "8 trials" in run(*command)
