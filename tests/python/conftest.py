import json
import subprocess

import numpy as np
import onnx
import pytest

from mobilenet import mobilenet


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """No test reads or writes the user's own records."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """A small MobileNet's file; inputs.npz lies beside it."""
    folder = tmp_path_factory.mktemp("network")
    onnx.save(mobilenet(size=32, width=0.25, classes=10), folder / "net.onnx")
    data = np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32)
    np.savez(folder / "inputs.npz", data=data)
    return folder / "net.onnx"


@pytest.fixture(scope="session")
def feeds(network):
    return dict(np.load(network.with_name("inputs.npz")))


@pytest.fixture(scope="session")
def artifact(network):
    path = network.with_suffix(".vtm")
    command = ["veritune", "compile", network, "-o", path, "--db", network.with_suffix(".db")]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.fixture
def cli():
    """Runs `veritune`, requires an exit status, and parses the output of --json."""

    def run(*words, status=0):
        command = ["veritune", *map(str, words)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout) if "--json" in words else result

    return run
