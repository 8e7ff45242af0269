"""A module owns what it was opened on, and a model names no file but its own."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from models import model, node, parsed, single

ONES = {"x": np.ones((1, 64), np.float32)}


def product(value, rows="n"):
    return single("MatMul", (rows, 64), np.full((64, 64), value, np.float32))


def saved(folder, proto, **options):
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, "m.onnx")
    onnx.save(proto, path, save_as_external_data=True, location="m.data", **options)
    return path


def answer(module):
    return module.run(ONES)["y"][0, 0]


CHANGES = {
    "replaced": lambda other, own: other.replace(own),
    "overwritten": shutil.copyfile,
    "truncated": lambda _, own: os.truncate(own, 0),
    "removed": lambda _, own: own.unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_external_data_is_that_of_the_opening(change):
    session = veritune.InferenceSession(saved("own", product(1)))
    saved("other", product(2))
    for name in ("m.onnx", "m.data"):
        CHANGES[change](Path("other", name), Path("own", name))
    assert answer(session.module) == 64


def test_external_data_of_subgraphs_functions_and_attributes_too():
    proto = parsed(
        """g (float[n, 64] x) => (float[n, 64] y) <bool yes = {1}> {
          y = If (yes) <then_branch = a () => (float[n, 64] u) { t = f.F (x) u = Add (t, w) },
                        else_branch = b () => (float[n, 64] v) { v = Neg (x) }>
        }
        <domain: "f", opset_import: ["": 17]> F (p) => (q) {
          c = Constant <value = float[1] {0}> ()
          q = Mul (p, c)
        }""",
        domains=["f"],
    )
    filled = [onnx.numpy_helper.from_array(np.full(64, n, np.float32), "w") for n in (3, 5)]
    proto.graph.node[0].attribute[0].g.initializer.append(filled[0])
    proto.functions[0].node[0].attribute[0].t.CopyFrom(filled[1])
    path = saved("own", proto, size_threshold=100, convert_attribute=True)
    assert path.with_name("m.data").stat().st_size >= 512
    module = veritune.compile(path)
    shutil.rmtree("own")
    assert answer(module) == 8


def test_missing_data_is_found_at_once_unless_nothing_uses_it():
    weights = {name: np.ones(512, np.float32) for name in ("used", "idle")}
    proto = model([node("Add", "x,used")], {"x": ["n", 512]}, weights)
    onnx.save(proto, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    Path("idle").unlink()
    assert veritune.compile("m.onnx").run({"x": np.ones((1, 512), np.float32)})["y"][0, 0] == 2
    Path("used").unlink()
    with pytest.raises(veritune.InputError, match='"used" is missing'):
        veritune.compile("m.onnx")


def test_relative_paths_keep_their_meaning(monkeypatch):
    saved("elsewhere", product(2))
    module = veritune.compile(saved(".", product(1)), db="own.db")
    monkeypatch.chdir("elsewhere")
    assert answer(module) == 64
    monkeypatch.chdir("..")
    assert Path("own.db").exists()

    away = Path("elsewhere").absolute()
    veritune.tune(
        product(1, 1), trials=2, db="own.db", report="r.html", progress=lambda _: os.chdir(away)
    )
    assert Path.cwd() == away
    assert Path("../r.html").exists()
    assert sorted(path.name for path in away.iterdir()) == ["m.data", "m.onnx"]


def test_a_runner_is_not_blamed_for_a_model_that_changed():
    path = saved("own", product(1))

    def runner(_path, _inputs):
        saved("other", product(2)).with_name("m.data").replace("own/m.data")
        return np.full((1, 64), 128, np.float32)

    with pytest.raises(veritune.InputError, match=r'm\.data" changed while it was in use'):
        veritune.diagnose(path, ONES, {"it": runner})


@pytest.mark.parametrize("change", CHANGES)
def test_a_loaded_artifact_keeps_working(change):
    for value in (1, 2):
        veritune.compile(product(value, 1)).save(f"{value}.vtm")
    module = veritune.load("1.vtm")
    CHANGES[change](Path("2.vtm"), Path("1.vtm"))
    assert answer(module) == 64
    module.save("again.vtm")
    assert answer(veritune.load("again.vtm")) == 64


def cached(shared=(), inside="."):
    """The model in Hugging Face's cache, with the `shared` files in the store of all models."""
    repository = Path("hub/models--a--b")
    snapshot = repository / "snapshots/0123" / inside
    for folder in (snapshot, repository / "blobs"):
        folder.mkdir(parents=True)
    for number, file in enumerate(sorted(saved("made", product(1)).parent.iterdir())):
        blob = repository / "blobs" / (str(number) * 64)
        if file.name in shared:
            entry = Path("hub/blobs", blob.name[:2], blob.name)
            entry.parent.mkdir(parents=True)
            blob.symlink_to(os.path.relpath(file.rename(entry), blob.parent))
        else:
            file.rename(blob)
        (snapshot / file.name).symlink_to(os.path.relpath(blob, snapshot))
    return snapshot / "m.onnx"


@pytest.mark.parametrize("shared", [(), ("m.data",), ("m.onnx",), ("m.data", "m.onnx")])
@pytest.mark.parametrize("inside", [".", "onnx"])
def test_a_model_in_hugging_faces_cache(shared, inside):
    path = cached(shared, inside)
    Path("folder").symlink_to(path.parent)
    for file in path.parent.iterdir():
        Path(file.name).symlink_to(file)
    for way in (path, "folder/m.onnx", "m.onnx"):
        assert veritune.reference(way, ONES)["y"][0, 0] == 64


def test_links_into_one_other_folder():
    for file in saved("store", product(1)).parent.iterdir():
        Path(file.name).symlink_to(file)
    assert veritune.reference("m.onnx", ONES)["y"][0, 0] == 64


@pytest.mark.parametrize("place", ["private", "hub/token", "hub/models--c--d/blobs/0"])
def test_the_cache_opens_no_way_to_other_files(place):
    path = cached(("m.data", "m.onnx"))
    data = path.with_name("m.data")
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(data, place)
    data.unlink()
    data.symlink_to(Path(place).absolute())
    with pytest.raises(veritune.InputError, match="outside the model's folder"):
        veritune.compile(path)


def test_a_store_that_is_a_link_is_no_store():
    path = cached(("m.data",))
    Path("hub/blobs").rename("private")
    Path("hub/blobs").symlink_to("../private")
    with pytest.raises(veritune.InputError, match="outside the model's folder"):
        veritune.compile(path)


@pytest.mark.parametrize("location", ["../../blobs/" + "0" * 64, "m.data\0"])
def test_a_model_in_the_cache_names_only_its_own_folder(location):
    path = cached()
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(veritune.InputError, match="outside the model's folder"):
        veritune.compile(path)
