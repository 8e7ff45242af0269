"""A slip of an output's name loses no file."""

import io
import os
import shutil
import stat
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from models import model, node, normal, single

X = normal(2, 8)
RUN = ["run", "net.onnx", "--inputs", "in.npz", "-o"]


@pytest.fixture(autouse=True)
def module(private_cache):
    onnx.save(single("Relu", X.shape), "net.onnx")
    np.savez("in.npz", x=X)
    np.save("y.npy", np.maximum(X, 0))
    return veritune.compile("net.onnx", db="own.db")


@pytest.fixture
def others(module):
    """A file of each kind, by that kind."""
    module.save("a.vtm")
    np.savez_compressed("a.npz", x=X)
    veritune.diagnose("net.onnx", X, {"it": "y.npy"}).save_report("a.html")
    with zipfile.ZipFile("a.pt", "w") as checkpoint:
        checkpoint.writestr("a/0.npy", Path("y.npy").read_bytes())
        checkpoint.writestr("a/data.pkl", b"weights")
    Path("index.html").write_text("<!doctype html>\n<html><body>My own page</body></html>")
    Path("byte").write_text("1")
    names = ["a.vtm", "a.npz", "a.html", "a.pt", "index.html", "byte", "own.db", "net.onnx"]
    return {name: Path(name).read_bytes() for name in names}


def command(*words):
    def write(_module, path):
        done = subprocess.run(["veritune", *words, path], capture_output=True, check=False)
        if done.returncode == 2:
            raise veritune.InputError(done.stderr.decode())
        done.check_returncode()

    return write


def save_report(_module, path):
    veritune.diagnose("net.onnx", X, {"it": "y.npy"}).save_report(path)


WRITERS = {
    "save": ("a.vtm", veritune.Module.save),
    "compile -o": ("a.vtm", command("compile", "net.onnx", "-o")),
    "tune -o": ("a.vtm", command("tune", "net.onnx", "--trials", "1", "-o")),
    "run -o": ("a.npz", command(*RUN)),
    "report=": ("a.html", lambda _, path: veritune.tune("net.onnx", trials=1, report=path)),
    "save_report": ("a.html", save_report),
    "tune --report": ("a.html", command("tune", "net.onnx", "--trials", "1", "--report")),
    "diagnose --report": (
        "a.html",
        command("diagnose", "net.onnx", "--inputs", "in.npz", "--result", "y.npy", "--report"),
    ),
    "db=": ("own.db", lambda _, path: veritune.compile("net.onnx", db=path)),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced(module, others, writer):
    own, write = WRITERS[writer]
    path = Path("out").with_suffix(Path(own).suffix)
    for name, content in others.items():
        if name != own:
            path.write_bytes(content)
            with pytest.raises(veritune.InputError, match=r"exists and is not|not a database"):
                write(module, path)
            assert path.read_bytes() == content, name
    for content in (others[own], b""):
        path.write_bytes(content)
        write(module, path)
        assert path.read_bytes()[:4] == others[own][:4]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_file_that_is_read_is_not_replaced_under_another_name(cli, link):
    link("in.npz", "out.npz")
    assert "which this command reads" in cli(*RUN, "out.npz", status=2).stderr


def test_nor_is_external_data_of_the_same_kind(cli):
    weights = normal(*X.shape, seed=1)
    np.savez("w.npz", w=weights)
    proto = single("Add", X.shape, weights)
    offset = Path("w.npz").read_bytes().index(weights.tobytes())
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "w.npz", offset)
    proto.graph.initializer[0].ClearField("raw_data")
    Path("net.onnx").write_bytes(proto.SerializeToString())
    cli(*RUN, "out.npz")
    assert "which this command reads" in cli(*RUN, "w.npz", status=2).stderr


@pytest.mark.parametrize("report", ["net.onnx", "new.db", "nowhere/r.html", "."])
def test_tuning_does_not_start_with_a_bad_report(report):
    with pytest.raises(veritune.InputError):
        veritune.tune("net.onnx", db="new.db", report=report, progress=pytest.fail)
    assert not Path("new.db").exists()


@pytest.mark.parametrize("name", ["own.db-wal", "own.db-shm", "own.db-journal"])
def test_a_journal_of_the_store_is_no_place_for_an_artifact(module, name):
    with pytest.raises(veritune.InputError, match="journal"):
        module.save(name)


def test_a_file_that_appears_during_the_work_is_kept():
    notes = Path("r.html")
    with pytest.raises(veritune.InputError, match="exists and is not"):
        veritune.tune(
            "net.onnx", trials=1, report=notes, progress=lambda _: notes.write_text("notes")
        )
    assert notes.read_text() == "notes"


def test_links_and_permissions_stay(module):
    link, target = Path("link.vtm"), Path("target.vtm")
    link.symlink_to(target)
    module.save(link)
    target.chmod(0o640)
    module.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    target.chmod(0o444)
    with pytest.raises(veritune.InputError, match="write-protected"):
        module.save(link)


def test_pipes_and_devices_are_written_to(cli, module):
    piped = subprocess.run(["veritune", *RUN, "/dev/stdout"], capture_output=True, check=True)
    assert np.load(io.BytesIO(piped.stdout))["y"].tolist() == np.maximum(X, 0).tolist()
    assert b"wrote" not in piped.stdout
    assert b"wrote" in piped.stderr
    assert "wrote" in cli(*RUN, "/dev/null").stdout
    os.mkfifo("pipe")
    with pytest.raises(veritune.InputError, match="nothing reads from it"):
        module.save("pipe")
    assert Path("pipe").is_fifo()


def test_dumps_replace_only_dumps(cli):
    words = ["-o", "a.vtm", "--dump-ir", "ir"]
    for _ in range(2):
        cli("compile", "net.onnx", *words)
    first = min(Path("ir").iterdir())
    assert "which this command reads" in cli("compile", first, *words, status=2).stderr
    first.write_text("notes")
    assert "is not a dump" in cli("compile", "net.onnx", *words, status=2).stderr


@pytest.mark.parametrize("name", ["model.onnx", "expected.npz", "actual.npz"])
def test_a_reduction_replaces_only_its_own_files(name):
    source = model([node("Cast", "x", to=onnx.TensorProto.UINT8)], {"x": [1]})
    source.graph.output[0].ClearField("type")
    for _ in range(2):
        veritune.reduce(source, np.float32([300]), "bug")
    shutil.copyfile("net.onnx", Path("bug", name))
    with pytest.raises(veritune.InputError, match="exists and is not"):
        veritune.reduce(source, np.float32([300]), "bug")
    assert Path("bug", name).read_bytes() == Path("net.onnx").read_bytes()
