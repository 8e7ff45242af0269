"""Files that an earlier release wrote keep opening. tests/data/README.md describes them."""

import contextlib
import platform
import re
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import veritune
from backends import CUDA, LAVAPIPE, only
from elsewhere import ROOT

DATA = ROOT / "tests/data"
X = np.array([[1, 2, 3, 4, 5, 6, 7, 8], [0, 9, 0, 20, 0, 0, 30, 0]], np.float32)
HAS_AVX2 = platform.machine() == "x86_64" and "avx2" in Path("/proc/cpuinfo").read_text()
Y = [4, 0, 12, 0, 20, 24, 0, 23]


def test_artifact_of_version_1(cli):
    path = DATA / "version1.vtm"
    report = cli("inspect", path, "--json")
    assert (report["format"], report["isa"], report["inputs"]["x"]["shape"]) == (1, "avx2", [2, 8])
    if HAS_AVX2:
        assert veritune.load(path).run({"x": X})["y"].tolist() == Y
        assert cli("check", path, "--json")["check"]["status"] == "passed"
    else:
        with pytest.raises(veritune.UnsupportedError, match="avx2"):
            veritune.load(path)


@pytest.mark.parametrize("version", [2, 3])
def test_artifact_with_variants_and_a_loop(cli, version):
    path = DATA / f"version{version}.vtm"
    report = cli("inspect", path, "--json")
    assert (report["format"], report["isa"], len(report["others"])) == (version, "avx2", 1)
    if not HAS_AVX2:
        with pytest.raises(veritune.UnsupportedError, match="avx2"):
            veritune.load(path)
        return
    module = veritune.load(path)
    assert module.run({"x": np.int32([0, -1])})["y"].tolist() == [24, -96]
    assert module.run({"x": np.int32([2, 1, 0])})["y"].tolist() == [-96, 56, 24]
    with pytest.raises(veritune.InputError, match="index 3 is out of range"):
        module.run({"x": np.int32([0, 3])})
    module.save("again.vtm")
    assert veritune.load("again.vtm").run({"x": np.int32([0, -1])})["y"].tolist() == [24, -96]
    assert cli("check", path, "--json")["check"]["status"] == "passed"


@pytest.mark.usefixtures("drivers")
@pytest.mark.parametrize("device", ["pocl", "rusticl"])
def test_opencl_artifact_of_version_1(cli, device):
    path = DATA / "version1-opencl.vtm"
    report = cli("inspect", path, "--json")
    assert (report["format"], report["target"]) == (1, "opencl")
    np.savez("in.npz", x=X)
    cli("run", path, "--device", device, "--inputs", "in.npz", "--output", "out.npz")
    assert np.load("out.npz")["y"].tolist() == Y


@only(CUDA, LAVAPIPE)
def test_artifacts_for_cuda_and_vulkan_of_version_2(cli, backend, setenv):
    """Each meets another driver than it was made on, and so runs its stored probes."""
    setenv({"EMULATED_CUDA_CAPABILITY": "90"})
    path = DATA / f"version2-{backend.target}.vtm"
    report = cli("inspect", path, "--json")
    assert (report["format"], report["target"]) == (2, backend.target)
    np.savez("in.npz", x=X)
    cli("run", path, "--device", backend.device, "--inputs", "in.npz", "--output", "out.npz")
    assert np.load("out.npz")["y"].tolist() == Y
    assert list(Path("cache/veritune/self-tests").iterdir())


needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason="the stored code is for AVX2")


@needs_avx2
def test_a_long_sum_from_before_the_contract_is_compiled_again(cli):
    path = DATA / "contract0-sum.vtm"
    assert "drifting" in cli("check", path, status=1).stdout
    x = np.full((100_000, 2), 0.1, np.float32)
    module = veritune.load(path, strict=True)
    np.testing.assert_allclose(module.run({"x": x})["y"], x.sum(0, dtype=float), rtol=1e-6)
    module.save("new.vtm")
    assert cli("check", "new.vtm", "--json")["check"]["status"] == "passed"


@needs_avx2
def test_winograd_from_before_the_contract_runs_with_a_warning():
    path = DATA / "contract0-winograd.vtm"
    with pytest.warns(RuntimeWarning, match="earlier release.*compile the model again"):
        module = veritune.load(path)
    assert module.run({"x": np.ones((1, 2, 16, 16), np.float32)})["y"].shape == (1, 16, 16, 16)
    with pytest.raises(veritune.CheckError, match="earlier release"):
        veritune.load(path, strict=True)


def test_a_verdict_from_before_the_contract_accuses_but_vouches_for_nothing(cli):
    """An older store has the same rows, but without the contract in their keys."""
    words = ["compile", DATA / "version1.txt", "--db", "a.db", "-o", "a.vtm", "--strict"]
    cli(*words)
    with contextlib.closing(sqlite3.connect("a.db", isolation_level=None)) as store:
        store.execute("UPDATE verdicts SET code = substr(code, 1, instr(code, ' ') - 1)")
        cli(*words)
        assert store.execute("DELETE FROM verdicts WHERE instr(code, ' ')").rowcount == 1
        store.execute("UPDATE verdicts SET outcome = 'wrong-output'")
        cli(*words, status=1)


@pytest.mark.parametrize("version", [1, 2])
def test_record_store(cli, version):
    shutil.copy(DATA / f"version{version}.db", "old.db")
    report = cli("inspect", "old.db", "--json")
    (kernel,) = report["kernels"]
    assert (kernel["records"], kernel["rejected"], kernel["compiler"]) == (4, 0, "0.1.0")
    assert report["format"] == version
    cli("tune", DATA / "version1.txt", "--db", "old.db", "--trials", 0, "--threads", 1)
    report = cli("inspect", "old.db", "--json")
    assert kernel in report["kernels"] and report["format"] == 2


def test_text_form_in_the_manual():
    example = re.search(
        r"```\n(veritune graph.*?)```", (ROOT / "docs/formats.md").read_text(), re.S
    )
    for text in (example[1].encode(), DATA / "version1.txt"):
        assert veritune.compile(text).run({"x": X})["y"].tolist() == Y
