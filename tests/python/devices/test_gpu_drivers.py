"""What real drivers do by their specifications, provoked on the stand-ins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import veritune
from backends import ACCELERATORS, CUDA, on, only
from elsewhere import stand_in
from models import normal, parsed

NEGATION = "g (float[n] x) => (float[n] y) { y = Neg(x) }"


def in_another_process(script):
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def negation():
    onnx.save(parsed(NEGATION), "neg.onnx")
    return ["neg.onnx", "--shape", "x=4096"]


@only(CUDA)
def test_a_watchdog_leaves_no_verdict_and_no_reproducer(backend, cli, setenv, negation):
    command = ["compile", *negation, "-o", "a.vtm", *backend.words, "--db", "a.db", "--json"]
    setenv({"EMULATED_CUDA_WATCHDOG": "0"})
    report = cli(*command)
    assert report["fallbacks"] and not report["reproducers"]
    for fallback in report["fallbacks"]:
        assert fallback["reason"].startswith("timeout") and "watchdog" in fallback["reason"]
    setenv({"EMULATED_CUDA_WATCHDOG": "-1"})
    assert not cli(*command)["fallbacks"]


@pytest.fixture
def phone(setenv):
    """The words that select a Vulkan device which poses as a phone's GPU."""
    Path(stand_in("phone_vulkan")).rename("libvulkan.so.1")
    query = ["cc", "-print-file-name=libvulkan.so.1"]
    loader = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    setenv({"LD_LIBRARY_PATH": str(Path.cwd()), "REAL_LOADER": loader})
    return ["--target", "vulkan", "--device", "Mali", "--db", "a.db", "--shrink", "1s", "--json"]


@pytest.mark.parametrize(("milliseconds", "is_watchdog"), [("600", True), ("0", False)])
def test_a_lost_device_is_a_verdict_unless_a_watchdog_took_it(
    cli, setenv, negation, phone, milliseconds, is_watchdog
):
    command = ["compile", *negation, "-o", "a.vtm", *phone]
    # Mesa compiles a shader during its first dispatch, which must not count as the wait.
    cli(*command)
    Path("a.db").unlink()
    setenv({"LOSE_AFTER": milliseconds})
    report = cli(*command)
    assert report["fallbacks"] and bool(report["reproducers"]) != is_watchdog
    outcome = "timeout" if is_watchdog else "launch-failed"
    assert all(fallback["reason"].startswith(outcome) for fallback in report["fallbacks"])
    del os.environ["LOSE_AFTER"]
    assert bool(cli(*command)["fallbacks"]) != is_watchdog


def test_a_long_model_is_submitted_in_pieces(cli, setenv, phone):
    steps = "\n".join(
        f"x{i + 1} = Transpose(y{i}) y{i + 1} = Add(x{i + 1}, y{i})" for i in range(24)
    )
    onnx.save(parsed(f"g (float[1024, 1024] y0) => (float[n, n] y24) {{ {steps} }}"), "long.onnx")
    np.savez("in.npz", y0=np.ones((1024, 1024), np.float32))
    kernels = cli("compile", "long.onnx", "-o", "a.vtm", *phone, "--strict")
    assert not kernels["fallbacks"]
    setenv({"SUBMISSIONS": "log.txt"})
    cli("run", "a.vtm", "--inputs", "in.npz", "--output", "out.npz", "--db", "a.db")
    assert (np.load("out.npz")["y24"] == 2**24).all()
    assert 1 < np.loadtxt("log.txt").max() < 24


@only(CUDA)
def test_a_gpu_that_serves_one_process_is_shared_with_its_agent(backend, setenv, negation):
    setenv({"EMULATED_CUDA_EXCLUSIVE": str(Path("gpu.lock").absolute())})
    result = in_another_process("""
import subprocess, sys, warnings, numpy as np, veritune
def negates(size):
    module = veritune.compile("neg.onnx", shapes={"x": [size]}, target="cuda", strict=True)
    x = np.arange(size, dtype=np.float32)
    assert np.array_equal(module.run({"x": x})["y"], -x)
    return module
with warnings.catch_warnings():
    warnings.simplefilter("error")
    first = negates(5)
negates(7)
other = ["veritune", "check", "neg.onnx", "--shape", "x=9", "--target", "cuda"]
assert subprocess.run(other, stderr=sys.stdout).returncode == 3
""")
    assert "kernels are checked in this process" in result.stderr
    assert "serves one process, and another has it" in result.stdout


def library_that_does_not_load(name):
    """One whose own dependency is gone."""
    Path("gone.c").write_text("int gone(void) { return 0; }")
    Path("driver.c").write_text("int gone(void); int start(void) { return gone(); }")
    for words in (["gone.c", "-o", "libgone.so"], ["driver.c", "-o", name, "-L.", "-lgone"]):
        subprocess.run(["cc", "-shared", "-fPIC", *words], check=True)
    Path("libgone.so").unlink()
    return Path(name).absolute()


def break_cuda(part):
    if part == "library":
        return {"LD_LIBRARY_PATH": str(library_that_does_not_load("libcuda.so.1").parent)}
    if part == "compiler":
        return {"VERITUNE_NVRTC": str(library_that_does_not_load("libnvrtc.so.13"))}
    return {"EMULATED_CUDA_INIT": part}


@pytest.mark.parametrize(
    ("part", "cause"),
    [("library", "libgone.so"), ("compiler", "libgone.so"), ("34", "stub"), ("803", "MISMATCH")],
)
def test_a_broken_cuda_is_no_missing_gpu_and_no_run_on_the_cpu(cli, setenv, negation, part, cause):
    setenv(CUDA.variables | break_cuda(part))
    assert cause in cli("check", *negation, "--target", "cuda", status=3).stderr
    with pytest.raises(veritune.DeviceError, match=cause):
        veritune.InferenceSession(
            "neg.onnx", providers=["CUDAExecutionProvider", "CPUExecutionProvider"]
        )


def test_a_broken_driver_that_a_loader_passes_over_is_named(cli, setenv, negation):
    driver = library_that_does_not_load("libvendor.so")
    Path("vendor.icd").write_text(f"{driver}\n")
    manifest = {"library_path": str(driver), "api_version": "1.3.0"}
    Path("vendor.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": manifest}))
    setenv(
        {
            "OCL_ICD_VENDORS": str(driver.parent),
            "VK_DRIVER_FILES": str(driver.parent / "vendor.json"),
        }
    )
    for target in ("opencl", "vulkan"):
        message = cli("check", *negation, "--target", target, status=3).stderr
        assert "does not load" in message and "libgone.so" in message

    # Where a driver for the CPU is left, it takes the GPU's place, but not in silence.
    Path("pocl.icd").write_text(Path("/etc/OpenCL/vendors/pocl.icd").read_text())
    assert "libgone.so" in cli("check", *negation, "--target", "opencl").stderr


@only(CUDA)
def test_deterministic_compute_is_what_cuda_gives_anyway(backend):
    options = onnxruntime.SessionOptions()
    options.use_deterministic_compute = True
    model = parsed("g (float[2, 3000] x) => (float[1, 1] y) { y = ReduceSum(x) }")
    session = veritune.InferenceSession(model, options, ["CUDAExecutionProvider"])
    assert session.module.target == "cuda"
    x = normal(2, 3000)
    assert len({session.run(None, {"x": x})[0].tobytes() for _ in range(3)}) == 1
    np.testing.assert_allclose(session.run(None, {"x": x})[0], x.sum(dtype=float), atol=1e-4)


@on(ACCELERATORS)
def test_a_short_open_axis_gets_local_memory_of_a_fixed_size(backend):
    model = parsed("""g (int32[3, n] x, int32[3, 1] best) => (int32[3, 1] y) {
        same = Equal(x, best) other = Neg(x) picked = Where(same, x, other)
        y = ReduceMin <axes = [1]> (picked) }""")
    shapes = {"x": (3, range(1, 5)), "best": (3, 1)}
    module = veritune.compile(model, shapes=shapes, **backend.options, strict=True)
    x = np.arange(9, dtype=np.int32).reshape(3, 3)
    assert module.run({"x": x, "best": x[:, 2:]})["y"].tolist() == [[-1], [-4], [-7]]


@on(ACCELERATORS)
def test_a_product_with_every_extent_open_is_checked_at_modest_lengths(backend):
    model = parsed("g (float[m, k] a, float[k, n] b) => (float[m, n] y) { y = MatMul(a, b) }")
    module = veritune.compile(model, **backend.options, strict=True)
    for m, k, n in ((3, 5, 2), (33, 512, 24), (1, 1000, 70)):
        a, b = normal(m, k), normal(k, n)
        np.testing.assert_allclose(module.run({"a": a, "b": b})["y"], a @ b, atol=2e-4)
