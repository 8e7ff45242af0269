"""Installations as a user makes them. `make test-package` builds dist/ first."""

import os
import subprocess
import sys

import pytest

from installation import ROOT, Installation, built


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("VERITUNE_AGENTS", str(tmp_path / "no-agents"))
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder with mobilenet.onnx and inputs.npz."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, ROOT / "examples/mobilenet.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("wheel"))
    installation.run("pip", "install", built("*.whl"))
    return installation


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    """The last commit. The variables only let ccache find what `make wheel` has compiled."""
    installation = Installation(tmp_path_factory.mktemp("git"))
    scratch = os.fspath(tmp_path_factory.mktemp("scratch"))
    cached = {"TMPDIR": scratch, "CCACHE_BASEDIR": scratch, "SKBUILD_BUILD_DIR": "build/release"}
    installation.run("pip", "install", f"git+{ROOT.as_uri()}", **cached)
    return installation
