"""Small language models with random weights, in the forms that exporters write."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer

HEADS, SHARED, SIZE, LAYERS, LIMIT = 4, 2, 16, 2, 1024
WIDTH = HEADS * SIZE
SPECIAL = ["<|end|>", "<|user|>", "<|assistant|>"]
VOCABULARY = 256 + len(SPECIAL)
TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "<|{{ m.role }}|>{{ m.content }}{{ eos_token }}{% endfor %}<|assistant|>"
)


class Graph:
    def __init__(self, form):
        self.form, self.nodes, self.weights = form, [], []
        self.random = np.random.default_rng(0)

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, kind, *operands, outputs=None, **attributes):
        names = [it if isinstance(it, str) else self.constant(it) for it in operands]
        outputs = outputs or [f"v{len(self.nodes)}"]
        domain, _, kind = kind.rpartition(".")
        self.nodes.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def normal(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def linear(self, x, terms, columns, **named):
        if self.form != "int4":
            return self.op("MatMul", x, self.normal(terms, columns, scale=terms**-0.5), **named)
        codes = self.random.integers(0, 256, (columns, terms // 32, 16), np.uint8)
        scales = self.normal(columns, terms // 32, scale=terms**-0.5 / 4)
        sizes = {"K": terms, "N": columns, "block_size": 32, "accuracy_level": 4}
        return self.op("com.microsoft.MatMulNBits", x, codes, scales, **sizes, **named)

    def fused_attention(self, x, past, present, window):
        last = self.op("Sub", self.op("ReduceSum", "attention_mask", [1], keepdims=0), [1])
        total = self.op("Gather", self.op("Shape", "attention_mask"), 1)
        lengths = [self.op("Cast", it, to=TensorProto.INT32) for it in (last, total)]
        angles = np.outer(np.arange(LIMIT), 0.5 ** np.arange(SIZE // 2)).astype(np.float32)
        packed = self.linear(x, WIDTH, (HEADS + 2 * SHARED) * SIZE)
        operands = [packed, "", "", *past, *lengths, np.cos(angles), np.sin(angles)]
        heads = {"num_heads": HEADS, "kv_num_heads": SHARED, "local_window_size": window}
        outputs = [f"v{len(self.nodes)}", *present]
        kind = "com.microsoft.GroupQueryAttention"
        return self.op(kind, *operands, outputs=outputs, do_rotary=1, **heads)

    def plain_attention(self, x, past, present):
        def by_head(count):
            rows = self.op("Reshape", self.linear(x, WIDTH, count * SIZE), [0, 0, count, SIZE])
            return self.op("Transpose", rows, perm=[0, 2, 1, 3])

        def repeated(old, new):
            cache = self.op("Concat", old, by_head(SHARED), axis=-2, outputs=[new])
            copies = self.op("Expand", self.op("Unsqueeze", cache, [2]), [HEADS // SHARED, 1, 1])
            return self.op("Reshape", copies, [0, HEADS, -1, SIZE])

        keys, values = map(repeated, past, present)
        slots = self.op("Range", 0, self.op("Gather", self.op("Shape", keys), 2), 1)
        is_past = self.op("LessOrEqual", slots, self.op("Unsqueeze", "position_ids", [2]))
        mask = self.op("Cast", "attention_mask", to=TensorProto.BOOL)
        counts = self.op("Unsqueeze", self.op("Gather", mask, slots, axis=1), [1])
        seen = self.op("Unsqueeze", self.op("And", is_past, counts), [1])
        root = np.float32(SIZE**-0.25)
        turned = self.op("Mul", self.op("Transpose", keys, perm=[0, 1, 3, 2]), root)
        scores = self.op("MatMul", self.op("Mul", by_head(HEADS), root), turned)
        bias = self.op("Where", seen, np.float32(0), np.finfo(np.float32).min)
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scores, bias)), values)
        return self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def decoder(form, window=-1):
    """The form is "plain", "fused" or "int4"."""
    graph = Graph(form)
    table = graph.constant(graph.normal(VOCABULARY, WIDTH))
    x = graph.op("Gather", table, "input_ids")
    axes = {"input_ids": "length", "attention_mask": "total"}
    axes |= {"position_ids": "length"} if form == "plain" else {}
    port = helper.make_tensor_value_info
    inputs = [port(name, TensorProto.INT64, ["batch", axis]) for name, axis in axes.items()]
    outputs = [port("logits", TensorProto.FLOAT, ["batch", "length", VOCABULARY])]
    size = SIZE if form == "plain" else "head_size"
    for layer in range(LAYERS):
        past = [f"past_key_values.{layer}.{kind}" for kind in ("key", "value")]
        present = [f"present.{layer}.{kind}" for kind in ("key", "value")]
        inputs += [port(it, TensorProto.FLOAT, ["batch", SHARED, "past", size]) for it in past]
        outputs += [port(it, TensorProto.FLOAT, ["batch", SHARED, "total", size]) for it in present]
        normed = graph.op("LayerNormalization", x, 1 + graph.normal(WIDTH, scale=0.1))
        if form == "plain":
            mixed = graph.plain_attention(normed, past, present)
        else:
            mixed = graph.fused_attention(normed, past, present, window)
        x = graph.op("Add", x, graph.linear(mixed, WIDTH, WIDTH))
    if form == "int4":
        graph.linear(x, WIDTH, VOCABULARY, outputs=["logits"])
    else:
        mixed = graph.linear(x, WIDTH, WIDTH)
        graph.op("MatMul", mixed, graph.op("Transpose", table), outputs=["logits"])
    return helper.make_model(
        helper.make_graph(graph.nodes, form, inputs, outputs, graph.weights),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )


def tokenizer():
    """A token for each byte, so that a character can span several."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": 256 + n, "content": text, "special": True} | flags for n, text in enumerate(SPECIAL)
    ]
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": True}
    steps = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
    settings = {"version": "1.0", "added_tokens": added, "model": model, "decoder": steps}
    return Tokenizer.from_str(json.dumps(settings))


def write_folder(folder, form, **options):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    onnx.save(decoder(form, **options), folder / "model.onnx")
    tokenizer().save(str(folder / "tokenizer.json"))
    settings = {"eos_token": SPECIAL[0], "model_max_length": LIMIT, "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def step_inputs(form, ids, past):
    """`ids` is [batch, length]."""
    ids = np.array(ids)
    total = past + ids.shape[1]
    inputs = {"input_ids": ids, "attention_mask": np.ones((len(ids), total), np.int64)}
    positions = np.tile(np.arange(past, total), (len(ids), 1))
    return inputs | ({"position_ids": positions} if form == "plain" else {})


def whole_inputs(form, ids):
    names = (f"past_key_values.{n}.{kind}" for n in range(LAYERS) for kind in ("key", "value"))
    empty = np.zeros((len(ids), SHARED, 0, SIZE), np.float32)
    return step_inputs(form, ids, 0) | dict.fromkeys(names, empty)


def by_onnxruntime(folder, form, ids):
    """All outputs of one run on all tokens."""
    session = onnxruntime.InferenceSession(Path(folder) / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, whole_inputs(form, ids)), strict=True))
