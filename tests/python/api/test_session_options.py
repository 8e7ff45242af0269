"""What ONNX Runtime's options change in a model is honoured or refused, never ignored."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import veritune
from models import floats, normal, parsed

X = {"x": normal(3, 4)}
W, B, GIVEN = normal(4, 4), normal(4), normal(4, 4, seed=1)
VALUE = onnxruntime.OrtValue.ortvalue_from_numpy(GIVEN)


def layer(more_inputs=""):
    made = parsed(f"""g (float[n, 4] x {more_inputs}) => (float[n, 4] y) {{
        product = MatMul(x, w)
        y = Add(product, b)
    }}""")
    made.graph.initializer.extend(numpy_helper.from_array(*it) for it in ((W, "w"), (B, "b")))
    return made


def saved_apart():
    """Each weight is in a file of its own name."""
    Path("folder").mkdir()
    apart = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(layer(), "folder/net.onnx", **apart)
    return Path("folder/net.onnx")


def assert_weight(session, weight):
    np.testing.assert_allclose(session.run(None, X)[0], X["x"] @ weight + B, atol=1e-5)


@pytest.fixture
def options():
    return onnxruntime.SessionOptions()


@pytest.mark.parametrize("source", [layer, lambda: layer(", float[4, 4] w"), saved_apart])
def test_an_initializer_is_replaced_and_the_options_stay_as_they_were(options, source):
    model = source()
    options.add_initializer("w", VALUE)
    for _ in range(2):
        assert_weight(veritune.InferenceSession(model, options), GIVEN)
    options.add_initializer("b", onnxruntime.OrtValue.ortvalue_from_numpy(B))


@pytest.mark.parametrize("is_file_there", [True, False])
@pytest.mark.parametrize("way", ["by name", "by file"])
def test_external_data_is_given_in_memory(options, way, is_file_there):
    path, content = saved_apart(), GIVEN.tobytes()
    if not is_file_there:
        path.with_name("w").unlink()
    if way == "by name":
        options.add_external_initializers(["w"], [VALUE])
    else:
        options.add_external_initializers_from_files_in_memory(["w"], [content], [len(content)])
    assert_weight(veritune.InferenceSession(path, options), GIVEN)


def test_a_model_in_bytes_takes_all_its_tensors_from_one_file_in_memory(options):
    onnx.save(layer(), "net.onnx", save_as_external_data=True, size_threshold=0, location="data")
    content = GIVEN.tobytes() + B.tobytes()
    options.add_external_initializers_from_files_in_memory(["data"], [content], [len(content)])
    assert_weight(veritune.InferenceSession(Path("net.onnx").read_bytes(), options), GIVEN)


def test_constants_and_the_initializers_of_subgraphs_are_replaced_as_in_onnxruntime(options):
    model = parsed("""g (bool go, float[2] x) => (float[2] y) {
        c = Constant<value = float[2] {1, 1}>()
        z = Mul(x, c)
        y = If(go) <then_branch = a () => (float[2] t) <float[2] v = {0, 0}> { t = Add(z, v) },
                    else_branch = b () => (float[2] e) { e = Neg(z) }>
    }""").SerializeToString()
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(floats(n, n + 1)) for n in (2, 10)]
    for name, value in zip("cv", values, strict=True):
        options.add_initializer(name, value)
    for engine in (veritune, onnxruntime):
        feed = {"go": np.array(True), "x": floats(1, 2)}
        assert engine.InferenceSession(model, options).run(None, feed)[0].tolist() == [12, 17]


@pytest.mark.parametrize("way", ["name", "denotation"])
def test_a_dimension_is_fixed_as_in_onnxruntime(options, way):
    model = layer()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    key = {"name": "n", "denotation": "data_batch"}[way]
    getattr(options, f"add_free_dimension_override_by_{way}")(key, 3)
    options.add_free_dimension_override_by_name("unknown", 7)
    ours = veritune.InferenceSession(model, options)
    theirs = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for session in (ours, theirs):
        assert [it.shape for it in (*session.get_inputs(), *session.get_outputs())] == [[3, 4]] * 2
        assert_weight(session, W)
    with pytest.raises(veritune.InputError, match=r"takes \[3, 4\]"):
        ours.run(None, {"x": normal(2, 4)})


@pytest.mark.parametrize("wrong", [GIVEN.astype(np.int32), normal(2, 8)])
def test_an_initializer_of_another_type_is_refused(options, wrong):
    value = onnxruntime.OrtValue.ortvalue_from_numpy(wrong)
    options.add_initializer("w", value)
    with pytest.raises(veritune.InputError, match=r'gives "w" as .* but the model has'):
        veritune.InferenceSession(layer(), options)


@pytest.mark.parametrize("name", ["w", "absent"])
def test_what_onnxruntime_refuses_is_refused(options, name):
    options.add_external_initializers([name], [VALUE])
    with pytest.raises(veritune.InputError, match="cannot apply sess_options"):
        veritune.InferenceSession(layer(), options)


@pytest.mark.parametrize(
    "key", ["session.set_denormal_as_zero", "session.model_external_initializers_file_folder_path"]
)
def test_entries_that_prescribe_other_results_are_refused(options, key):
    options.add_session_config_entry(key, "1")
    with pytest.raises(veritune.UnsupportedError, match=key):
        veritune.InferenceSession(layer(), options)


def test_a_bad_model_is_named_as_without_options(options):
    for source, cause in (("absent.onnx", "absent.onnx"), (b"\xff" * 9, "not an ONNX model")):
        with pytest.raises(veritune.InputError, match=cause):
            veritune.InferenceSession(source, options)


def test_looking_into_options_writes_and_prints_nothing(options, capfd):
    Path("optimized.onnx").write_text("kept")
    options.optimized_model_filepath, options.enable_profiling = "optimized.onnx", True
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.warns(RuntimeWarning, match="is ignored"):
        assert_weight(veritune.InferenceSession(layer(), options), W)
    assert {path.name for path in Path().iterdir()} == {"cache", "optimized.onnx"}
    assert Path("optimized.onnx").read_text() == "kept"
    assert (options.optimized_model_filepath, options.enable_profiling) == ("optimized.onnx", True)
    assert capfd.readouterr() == ("", "")


def test_an_active_adapter_is_refused():
    file = onnxruntime.AdapterFormat()
    file.set_parameters({"w": VALUE})
    file.export_adapter("lora.onnx_adapter")
    adapter, options = onnxruntime.LoraAdapter(), onnxruntime.RunOptions()
    adapter.Load("lora.onnx_adapter")
    options.add_active_adapter(adapter)
    with pytest.raises(veritune.UnsupportedError, match="LoRA adapter"):
        veritune.InferenceSession(layer(", float[4, 4] w")).run(None, X, options)


def test_options_need_no_package_onnx():
    onnx.save(layer(), "net.onnx")
    script = """import sys
sys.modules.update(onnx=None)
import onnxruntime, veritune
options = onnxruntime.SessionOptions()
options.add_free_dimension_override_by_name("n", 5)
print(veritune.InferenceSession("net.onnx", options).get_inputs()[0].shape)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[5, 4]\n"
