"""If, Loop, Scan, sequences and optionals."""

import numpy as np
from onnx import helper

from generators.draft import code_of, require


def node(kind, inputs, outputs, **attributes):
    attributes = {name: value for name, value in attributes.items() if value is not None}
    return helper.make_node(kind, inputs, outputs, **attributes)


def subgraph(nodes, inputs, outputs):
    """`inputs` and `outputs` map names to a dtype and a shape, which may be None."""

    def declare(ports):
        return [helper.make_tensor_value_info(n, code_of(t), s) for n, (t, s) in ports.items()]

    return helper.make_graph(nodes, "body", declare(inputs), declare(outputs))


def local_names(draft, names):
    return [f"{name}{len(draft.nodes)}" for name in names.split()]


def result_names(draft, count=1):
    return [f"t{len(draft.results) + i}" for i in range(count)]


def require_arithmetic(x):
    require(x.dtype.name in ("float32", "float64", "int32", "int64"))


def branch(draft, x):
    require_arithmetic(x)
    other = draft.operand(x.dtype, x.shape)
    then, otherwise = local_names(draft, "then else")
    operands = [x.name, other.name]
    second = node("Mul", operands, [otherwise])
    if x.rank > 0 and draft.opset >= 11 and draft.chance(0.3):
        second = node("Concat", operands, [otherwise], axis=0)
    draft.add(
        "If",
        [draft.pick([draft.input, draft.given])(draft.data(bool, draft.pick([(), (1,)])))],
        then_branch=subgraph([node("Sub", operands, [then])], {}, {then: (x.dtype, None)}),
        else_branch=subgraph([second], {}, {otherwise: (x.dtype, None)}),
    )


def loop(draft, x):
    require_arithmetic(x)
    trip, going, state, goes_on, after, row, number = local_names(
        draft, "trip going state goes_on after row number"
    )
    stops = draft.opset >= 9 and draft.chance()
    limit = None if stops and draft.chance(0.3) else draft.given(draft.between(0, 5), np.int64)
    starts = draft.given(draft.chance(0.9)) if stops or draft.chance() else None
    grows = x.rank > 0 and draft.chance(0.2)
    other = draft.operand(x.dtype, x.shape)
    nodes = [
        node("Concat", [state, other.name], [after], axis=0)
        if grows
        else node("Sub", [other.name, state], [after]),
        node("Less", [trip, draft.given(draft.between(0, 4), np.int64).name], [goes_on])
        if stops
        else node("Identity", [going], [goes_on]),
    ]
    outputs = {goes_on: (bool, ()), after: (x.dtype, None)}
    if draft.chance():
        nodes.append(node("Cast", [trip], [number], to=code_of(x.dtype)))
        nodes.append(node("Add", [other.name if grows else state, number], [row]))
        outputs[row] = (x.dtype, x.shape)
        if x.rank != 1 or (limit and limit.value == 0) or (starts and not starts.value):
            draft.distrust("onnx.reference", "it joins rows with vstack, which adds no new axis")
    if not starts:
        draft.distrust("onnx.reference", "it makes no trip without a condition")
    shape = [None] * x.rank
    inputs = {trip: (np.int64, ()), going: (bool, ()), state: (x.dtype, shape)}
    draft.add("Loop", [limit, starts, x], len(outputs) - 1, body=subgraph(nodes, inputs, outputs))


def scan_body(draft, dtype, shape):
    state, item, after, row = local_names(draft, "state item after row")
    nodes = [node("Sub", [item, state], [after]), node("Mul", [state, item], [row])]
    kind = (dtype, shape)
    return subgraph(nodes, {state: kind, item: kind}, {after: kind, row: kind})


def scan(draft, x):
    require_arithmetic(x)
    require(x.value.size > 0)
    if draft.opset == 8:
        require(x.rank >= 2)
        lengths = draft.maybe(draft.given(draft.random.integers(1, x.shape[1] + 1, x.shape[0])))
        draft.distrust("onnx.reference", "it knows no batch axis")
        draft.add(
            "Scan",
            [lengths, draft.operand(x.dtype, x.shape[:1] + x.shape[2:]), x],
            2,
            body=scan_body(draft, x.dtype, x.shape[2:]),
            num_scan_inputs=1,
            directions=draft.maybe([draft.between(0, 1)]),
        )
        return
    axis = draft.axis(x)
    shape = np.moveaxis(x.value, axis, 0).shape[1:]
    draft.add(
        "Scan",
        [draft.operand(x.dtype, shape), x],
        2,
        body=scan_body(draft, x.dtype, shape),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=draft.maybe([draft.between(0, 1)]),
        scan_output_axes=draft.maybe([draft.axis(x)]),
        scan_output_directions=draft.maybe([draft.between(0, 1)]),
    )


def edited_sequence(draft, x):
    require(draft.opset >= 11 and x.dtype.name != "bfloat16")
    made, longer, shorter = local_names(draft, "made longer shorter")
    items = [x.name] + [draft.operand(x.dtype, x.shape).name for _ in range(draft.between(0, 3))]
    count = len(items)

    def position(low, high):
        return draft.given(draft.between(low, high), draft.pick([np.int32, np.int64])).name

    inserted = [made, draft.operand(x.dtype, x.shape).name, position(-count, count)]
    erased = [longer, position(-count - 1, count)]
    if draft.chance():
        inserted.pop()
    else:
        draft.distrust("onnx.reference", "it inserts at the front when asked for the very end")
    names = result_names(draft, 3)
    stacks = x.rank == 0 or draft.chance()
    axis = draft.between(-x.rank - stacks, x.rank - 1 + stacks)
    nodes = [
        node("SequenceConstruct", items, [made]),
        node("SequenceInsert", inserted, [longer]),
        node("SequenceErase", erased[: draft.between(1, 2)], [shorter]),
        node("SequenceLength", [shorter], names[:1]),
        node("SequenceAt", [shorter, position(-count, count - 1)], names[1:2]),
        node("ConcatFromSequence", [shorter], names[2:], axis=axis, new_axis=int(stacks)),
    ]
    draft.add_nodes(nodes, names)


def split_sequence(draft, x):
    require(draft.opset >= 11 and x.value.size > 0 and x.dtype.name != "bfloat16")
    axis = draft.axis(x)
    first = draft.between(0, x.shape[axis])
    split = draft.pick([None, max(first, 1), [first, x.shape[axis] - first]])
    operands = [x.name] if split is None else [x.name, draft.given(split, np.int64).name]
    parts, item, negated, mapped = local_names(draft, "parts item negated mapped")
    keeps = draft.between(0, 1) if split is None else None
    nodes = [node("SplitToSequence", operands, [parts], axis=axis, keepdims=keeps)]
    if draft.opset >= 17 and x.dtype == np.float32:
        kind = (x.dtype, None)
        body = subgraph([node("Neg", [item], [negated])], {item: kind}, {negated: kind})
        nodes.append(node("SequenceMap", [parts], [mapped], body=body))
    names = result_names(draft)
    last = draft.given(draft.between(-1, 0), np.int64)
    draft.add_nodes([*nodes, node("SequenceAt", [*nodes[-1].output, last.name], names)], names)


def optional(draft, x):
    require(draft.opset >= 15 and x.dtype.name != "bfloat16")
    wrapped = local_names(draft, "wrapped")
    names = result_names(draft, 2)
    draft.distrust("onnx.reference", "it gives the content in a list")
    nodes = [
        node("Optional", [x.name], wrapped),
        node("OptionalHasElement", wrapped, names[:1]),
        node("OptionalGetElement", wrapped, names[1:]),
    ]
    draft.add_nodes(nodes, names)


GENERATORS = [branch, loop, scan, edited_sequence, split_sequence, optional]
