"""States: what they carry, what they refuse, and that a cut of the tokens changes no bit."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from decoders import VOCABULARY, by_onnxruntime, decoder, step_inputs, whole_inputs, write_folder
from models import parsed, run_onnxruntime
from veritune._arguments import to_model, to_options

COUNTER = """g (float[N, 2] x, float[N, 2] state) => (float[N, 2] y, float[N, 2] new_state) {
    new_state = Add(state, x)
    y = Neg(new_state) }"""
WINDOW = """g (float[1, N] x, float[1, past] kept) => (float[1, M] y, float[1, M] next_kept)
    <int64[1] start = {-4}, int64[1] end = {1000}, int64[1] axes = {1}> {
    all = Concat <axis = 1> (kept, x)
    next_kept = Slice(all, start, end, axes)
    y = Neg(next_kept) }"""


def tokens(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, VOCABULARY, shape)


def logits(state, form, ids, cuts=()):
    edges = pairwise([0, *cuts, ids.shape[1]])
    pieces = [state.run(step_inputs(form, ids[:, a:b], state.length))["logits"] for a, b in edges]
    return np.concatenate(pieces, axis=1)


def assert_near(actual, expected, form="plain"):
    # With 8-bit activations, a code next to a tie goes either way.
    limit = 2e-2 if form == "int4" else 1e-5
    assert np.linalg.norm(actual - expected) <= limit * np.linalg.norm(expected)


def compiled(factory, form, **options):
    folder = write_folder(factory.mktemp(form), form, **options)
    settings = {"db": folder / "records.db", "strict": True, "reproducible": True}
    return form, folder, veritune.compile(folder / "model.onnx", threads=2, **settings)


@pytest.mark.parametrize("form", ["plain", "fused", "int4"])
def test_any_cut_batch_and_thread_count_gives_the_same_bits(tmp_path_factory, form):
    _, folder, module = compiled(tmp_path_factory, form)
    ids, state = tokens(3, 600), module.state()
    whole = logits(state, form, ids)
    expected = by_onnxruntime(folder, form, ids)
    assert_near(whole, expected["logits"], form)
    for output, name in state.carried.items():
        assert_near(state.tensors()[name], expected[output], form)

    random = np.random.default_rng(1)
    for count in (1, 7, 60):
        state.reset()
        cuts = np.unique([*random.integers(1, 600, count), 255, 256, 257])
        np.testing.assert_array_equal(logits(state, form, ids, cuts), whole)
    for length in (513, 256, 1, 0):
        state.truncate(length)
        logits(state, form, tokens(3, 20, seed=length))
        state.truncate(length)
        np.testing.assert_array_equal(logits(state, form, ids[:, length:]), whole[:, length:])

    with ThreadPoolExecutor(3) as pool:
        rows = pool.map(lambda row: logits(module.state(), form, row[None], range(9, 600, 9)), ids)
        np.testing.assert_array_equal(np.concatenate(list(rows)), whole)
    settings = {"db": folder / "records.db", "reproducible": True}
    last = veritune.compile(folder / "model.onnx", threads=1, **settings).state(last="logits")
    np.testing.assert_array_equal(logits(last, form, ids, [300]), whole[:, [299, 599]])


@pytest.mark.parametrize("form", ["plain", "fused"])
def test_steps_without_a_state_are_checked_and_share_their_code(form):
    model, ids = decoder(form), tokens(1, 24)
    module, inputs = veritune.compile(model), whole_inputs(form, ids[:, :3])
    for past in range(3, 24):
        present = {
            n.replace("present", "past_key_values"): it for n, it in module.run(inputs).items()
        }
        del present["logits"]
        inputs = step_inputs(form, ids[:, past : past + 1], past) | present
    assert_near(module.run(inputs)["logits"], run_onnxruntime(model, inputs)["logits"])


def test_a_window_gives_the_same_bits_for_any_cut(tmp_path_factory):
    form, folder, module = compiled(tmp_path_factory, "fused", window=40)
    ids, state = tokens(1, 900), module.state()
    whole = logits(state, form, ids)
    assert_near(whole, by_onnxruntime(folder, form, ids)["logits"])
    state.reset()
    np.testing.assert_array_equal(logits(state, form, ids, [*range(5, 900, 7)]), whole)


def test_a_run_that_fails_changes_nothing_and_a_saved_state_runs_alike(tmp_path_factory):
    form, _, module = compiled(tmp_path_factory, "fused")
    ids, state = tokens(2, 12), module.state()
    whole = logits(state, form, ids)
    state.truncate(8)
    before = state.tensors()
    padded = step_inputs(form, ids[:, 8:], 8)
    padded["attention_mask"][0, -1] = 0
    for inputs, options, error, message in [
        (step_inputs(form, ids[:, 8:] + VOCABULARY, 8), None, veritune.InputError, "Gather"),
        (step_inputs(form, ids[:, 8:], 7), None, veritune.InputError, "total_sequence_length"),
        (padded, None, veritune.InputError, "has to fill the cache"),
        (step_inputs(form, ids, 8), veritune.RunOptions(True), veritune.CancelledError, None),
    ]:
        with pytest.raises(error, match=message):
            state.run(inputs, options)
        np.testing.assert_equal(state.tensors(), before)
    with pytest.raises(veritune.InputError, match="length 8 cannot be truncated to 9"):
        state.truncate(9)

    state.save("state.vtm")
    loaded = veritune.load("state.vtm")
    np.testing.assert_array_equal(logits(loaded.state(), form, ids, [5, 6]), whole)
    resumed = loaded.state().run(step_inputs(form, ids[:, 8:], 8) | before)
    np.testing.assert_array_equal(resumed["logits"], whole[:, 8:])
    with pytest.raises(veritune.InputError, match="runs only in one"):
        loaded.run(step_inputs(form, ids, 0))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_recurrent_tensor_is_carried_but_cannot_be_rewound(target, drivers):
    state = veritune.compile(parsed(COUNTER), target).state()
    x = np.ones((3, 2), np.float32)
    assert [state.run({"x": x})["y"][0, 0] for _ in range(3)] == [-1, -2, -3]
    assert state.run({"x": x, "state": 10 * x}).keys() == {"y"}
    np.testing.assert_array_equal(state.tensors()["state"], 11 * x)
    with pytest.raises(veritune.InputError, match="its past is lost"):
        state.truncate(0)
    state.reset()
    np.testing.assert_array_equal(state.run({"x": x[:1]})["y"], -x[:1])


def test_a_window_that_has_moved_cannot_be_rewound():
    state = veritune.compile(parsed(WINDOW)).state()
    x = np.arange(6, dtype=np.float32)[None]
    state.run({"x": x[:, :1]})
    state.run({"x": x[:, 1:3]})
    state.run({"x": x[:, :0]})
    state.truncate(2)
    np.testing.assert_array_equal(state.run({"x": x[:, 2:5]})["y"], -x[:, 1:5])
    with pytest.raises(veritune.InputError, match="its past is lost"):
        state.truncate(3)
    state.reset()
    state.run({"x": x})
    with pytest.raises(veritune.InputError, match="its past is lost"):
        state.truncate(3)


def test_the_batch_is_found_by_its_name():
    text = "g (float[T, B, 2] x, float[1, B, 2] h) => (float[T, B, 2] y, float[1, B, 2] hn) {"
    state = veritune.compile(parsed(text + "y = Add(x, h) hn = Neg(h) }")).state()
    assert state.run({"x": np.ones((5, 1, 2), np.float32)})["y"].shape == (5, 1, 2)


def test_a_fixed_batch_keeps_the_lengths_open():
    model = decoder("fused")
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_value = 1
    ids = tokens(1, 9)
    expected = run_onnxruntime(model, whole_inputs("fused", ids))["logits"]
    assert_near(logits(veritune.compile(model).state(), "fused", ids, [3, 4]), expected)


def test_keys_of_cross_attention_stay_while_the_cache_grows():
    text = """g (float[B, 1, N, 2] x, float[B, 1, K, 2] past_cross, float[B, 1, P, 2] past_self)
        => (float[1, 1, 1, 1] y, float[0, 1, 1, 2] present_cross, float[B, 1, M, 2] present_self) {
        present_cross = Constant <value = float[0, 1, 1, 2] {}> ()
        present_self = Concat <axis = 2> (past_self, x)
        y = ReduceSum(past_cross) }"""
    state, x = veritune.compile(parsed(text)).state(), np.ones((1, 1, 2, 2), np.float32)
    state.run({"x": x, "past_cross": np.ones((1, 1, 7, 2), np.float32)})
    assert [(state.run({"x": x})["y"].item(), state.length) for _ in range(2)] == [(14, 4), (14, 6)]
    state.truncate(1)
    assert (state.run({"x": x})["y"].item(), state.length) == (14, 3)


def test_caches_that_outgrow_their_room_keep_their_contents_and_are_never_held_twice():
    count, rows = 8, np.random.default_rng(0).random((1, 64, 2**12), np.float32)
    ports = [
        ", ".join(f"float[1, {axis}, 4096] {name}_{n}" for n in range(count))
        for axis, name in (("past", "past"), ("total", "present"))
    ]
    body = " ".join(f"present_{n} = Concat <axis = 1> (past_{n}, x)" for n in range(count))
    text = f"g (float[1, N, 4096] x, {ports[0]}) => (float[1, N, 4096] y, {ports[1]})"
    state = veritune.compile(parsed(f"{text} {{ y = Neg(x) {body} }}")).state()
    state.run({"x": rows})

    def peak():
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    start = peak()
    for step in range(1, 34):
        state.run({"x": rows + step})
        assert peak() - start < 1.2 * count * (step + 4) * rows.nbytes
    expected = np.concatenate([rows + step for step in range(34)], axis=1)
    for tensor in state.tensors().values():
        np.testing.assert_array_equal(tensor, expected)


@pytest.mark.parametrize("changes", [False, True])
def test_weights_that_were_given_up_are_read_again_for_another_variant(changes):
    text = """g (float[N, 4096] x, float[1] sum) => (float[M, 4200] y, float[1] new_sum)
        <int64[1] one = {1}> {
        new_sum = Neg(sum)
        product = MatMul(x, w)
        size = Shape <end = 1> (x)
        is_one = Equal(size, one)
        y = If(is_one) <then_branch = a () => (float[M, 4200] r) { r = Neg(product) },
                        else_branch = b () => (float[M, 4200] s) { s = Abs(product) }> }"""
    model, random = parsed(text), np.random.default_rng(0)
    w, x = (random.standard_normal((4096, n), np.float32) for n in (4200, 3))
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, "large.onnx")
    options = to_options("cpu", 2, None, True, None, None)
    options.consumes_weights = True
    state = veritune.Module(veritune._core.compile(to_model("large.onnx"), [], options)).state()
    assert_near(state.run({"x": x.T})["y"], abs(x.T @ w))
    if changes:
        onnx.save(parsed(COUNTER), "large.onnx")
        with pytest.raises(veritune.InputError, match="changed"):
            state.run({"x": x.T[:1]})
    else:
        assert_near(state.run({"x": x.T[:1]})["y"], -x.T[:1] @ w)


def test_a_cache_on_an_accelerator(drivers):
    text = """g (float[1, N, 2] x, float[1, past, 2] past_x)
        => (float[1, 2] y, float[1, M, 2] present_x)
        <int64[1] axes = {1}> {
        present_x = Concat <axis = 1> (past_x, x)
        y = ReduceSum <keepdims = 0> (present_x, axes) }"""
    state = veritune.compile(parsed(text), "opencl", strict=True).state()
    x = np.ones((1, 3, 2), np.float32)
    assert [state.run({"x": x})["y"][0, 0] for _ in range(3)] == [3, 6, 9]
    state.truncate(4)
    assert state.run({"x": x})["y"].tolist() == [[7, 7]]


def test_bad_pairs_are_named():
    module = veritune.compile(parsed(COUNTER))
    for arguments, message in [
        ({"carried": {"z": "state"}}, 'no output "z"'),
        ({"carried": {"y": "z"}}, 'no input "z"'),
        ({"carried": {"y": "state", "new_state": "state"}}, "two outputs feed"),
        ({"carried": ["y"]}, "must map outputs to inputs"),
        ({"last": "new_state"}, "needed whole"),
    ]:
        with pytest.raises(veritune.InputError, match=message):
            module.state(**arguments)
    with pytest.raises(veritune.InputError, match="no axis of positions"):
        module.state(last="y").run({"x": np.ones((3, 2), np.float32)})
    with pytest.raises(veritune.InputError, match="say which input"):
        veritune.compile(parsed("g (float[2] x) => (float[2] y) { y = Neg(x) }")).state()


def test_a_tied_table_is_stored_once():
    text = """g (int64[4] ids) => (float[4, 2000] y) {
        rows = Gather(table, ids)
        turned = Transpose(table)
        y = MatMul(rows, turned) }"""
    model = parsed(text)
    table = np.random.default_rng(0).standard_normal((2000, 256), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    module, feeds = veritune.compile(model), {"ids": np.array([0, 7, 1999, 3])}
    module.save("a.vtm")
    veritune.load("a.vtm").save("b.vtm")
    for name in ("a.vtm", "b.vtm"):
        assert Path(name).stat().st_size < 1.2 * table.nbytes
        np.testing.assert_array_equal(veritune.load(name).run(feeds)["y"], module.run(feeds)["y"])
    assert_near(module.run(feeds)["y"], table[feeds["ids"]] @ table.T)
