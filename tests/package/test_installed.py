"""Veritune at work in an environment that has nothing else."""

import re
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from installation import Installation, built
from mobilenet import mobilenet

RUN_IN_PYTHON = """
import sys, numpy, veritune
module = veritune.compile(sys.argv[1], target=sys.argv[4])
numpy.savez(sys.argv[3], **module.run(dict(numpy.load(sys.argv[2]))))
"""
# What any Linux has, and so no wheel carries.
BASE = r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|util|z))\.so.*"
# Python's own modules may load these.
PYTHONS = r"lib(bz2|crypto|ffi|lzma|python.*|ssl|uuid|zstd)\.so.*|.*\.cpython-.*"


def assert_right(model, inputs, outputs):
    (expected,) = onnxruntime.InferenceSession(model).run(None, dict(np.load(inputs)))
    actual = np.load(outputs)["probabilities"]
    assert np.linalg.norm(actual - expected) < 1e-5 * np.linalg.norm(expected)


def of_the_system(libraries, installation):
    names = {path.name for path in libraries if not path.is_relative_to(installation.folder)}
    return {name for name in names if not re.fullmatch(f"{BASE}|{PYTHONS}", name)}


def has_llvm(libraries):
    return any("libLLVM" in str(library) for library in libraries)


def tune_and_run(installation, demo):
    """From the command line and from Python. It gives the libraries that were loaded."""
    model, inputs = demo / "mobilenet.onnx", demo / "inputs.npz"
    commands = [
        ["python", "-c", RUN_IN_PYTHON, model, inputs, "python.npz", "cpu"],
        ["veritune", "tune", model, "--trials", "40", "-o", "net.vtm"],
        ["veritune", "check", "net.vtm"],
        ["veritune", "run", "net.vtm", "--inputs", inputs, "--output", "cli.npz"],
    ]
    libraries = set().union(*(installation.libraries_of(*command) for command in commands))
    assert_right(model, inputs, "python.npz")
    assert_right(model, inputs, "cli.npz")
    return libraries


@pytest.fixture
def small():
    """A model and its inputs, with few enough kernels for a driver's slow compiler."""
    onnx.save(mobilenet(size=32, width=0.5, classes=10, blocks=1), "net.onnx")
    np.savez("in.npz", data=np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32))
    return "net.onnx", "in.npz"


def test_the_wheel_tunes_and_runs_the_demo_with_its_own_libraries(from_wheel, demo):
    libraries = tune_and_run(from_wheel, demo)
    assert has_llvm(libraries)
    assert of_the_system(libraries, from_wheel) == set()


def test_a_build_from_git_tunes_and_runs_the_demo_with_the_systems_libraries(from_git, demo):
    assert has_llvm(of_the_system(tune_and_run(from_git, demo), from_git))


@pytest.mark.parametrize("target", ["opencl", "vulkan"])
def test_the_wheel_works_beside_a_driver_that_loads_llvm(from_wheel, small, target):
    both = RUN_IN_PYTHON + "veritune.compile(sys.argv[1])\n"
    libraries = from_wheel.libraries_of("python", "-c", both, *small, "out.npz", target)
    assert has_llvm(of_the_system(libraries, from_wheel))
    assert has_llvm(path for path in libraries if path.is_relative_to(from_wheel.folder))
    assert_right(*small, "out.npz")


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_wheel_works_beside_the_same_release_of_llvm(from_wheel, small, scope):
    """Newer drivers load the very release that the wheel carries, with the same symbols."""
    first = f"import ctypes; ctypes.CDLL('libLLVM.so.19.1', ctypes.{scope})"
    from_wheel.run("python", "-c", first + RUN_IN_PYTHON, *small, "out.npz", "cpu")
    assert_right(*small, "out.npz")


def test_the_wheels_agent_works_alone_as_it_must_after_an_upload(from_wheel, small, tmp_path):
    agent = shutil.copy(from_wheel.packages / "veritune/veritune-agent", tmp_path)
    command = ["compile", small[0], "-o", "net.vtm", "--device", f"exec:{agent}"]
    assert of_the_system(from_wheel.libraries_of("veritune", *command), from_wheel) == set()


def test_pip_names_all_that_a_build_lacks(tmp_path):
    option = "--config-settings=cmake.define.CMAKE_DISABLE_FIND_PACKAGE_{}=ON"
    hidden = [option.format("LLVM"), option.format("SQLite3")]
    said = Installation(tmp_path / "new").run(
        "pip", "install", built("*.tar.gz"), *hidden, status=1
    )
    assert "sudo apt-get install llvm-19-dev libzstd-dev liblld-19-dev libsqlite3-dev\n" in said
    assert "Veritune did not build." in said
