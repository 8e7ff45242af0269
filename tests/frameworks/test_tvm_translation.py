"""A workload's graph computes what TVM's own plain build of it does, or is refused."""

import numpy as np
import pytest
import tvm
from tvm import te, topi

import veritune
from tvm_workloads import WORKLOADS, function, fused_model
from veritune.tvm._translate import translate


def assert_translated(workload):
    graph, parameters = translate(workload)
    rng = np.random.default_rng(0)
    arrays = [
        (rng.integers(-99, 99, shape) if "int" in dtype else rng.normal(size=shape)).astype(dtype)
        for _, dtype, shape, _ in parameters
    ]
    tensors = [tvm.runtime.tensor(it) for it in arrays]
    tvm.tirx.build(workload.with_attr("global_symbol", "main"), "llvm")(*tensors)
    inputs = {it.name: x for it, x in zip(parameters, arrays, strict=True) if not it.is_output}
    built = {it.name: x.numpy() for it, x in zip(parameters, tensors, strict=True) if it.is_output}
    veritune.testing.assert_correct(graph, inputs, actual=built)


@pytest.mark.parametrize("name", WORKLOADS)
def test_an_operator(name):
    assert_translated(function(*WORKLOADS[name]))


def test_the_fused_workloads_of_a_relax_model():
    workloads = {name.name_hint: it for name, it in fused_model().functions_items()}
    del workloads["main"]
    assert {"fused_conv2d_add_relu", "fused_matmul_gelu"} <= workloads.keys()
    for workload in workloads.values():
        assert_translated(workload)


def test_a_convolution_is_one_contraction_of_its_input_as_it_is():
    graph = translate(function(*WORKLOADS["conv"])).graph.decode()
    assert graph.count("contract") == 1
    assert "gather" not in graph


def test_names_stay_text_and_apart():
    name = 'x"\noutput "é" = %v0 \\'
    a, b = te.placeholder((3,), name=name), te.placeholder((3,), name=name)
    workload = te.create_prim_func([a, b, a - b])
    assert translate(workload).parameters[0].name == name
    assert_translated(workload)


@pytest.mark.parametrize(
    ("workload", "reason"),
    [
        ((lambda x: topi.argmax(x, 1), (4, 8)), "depend on each other"),
        ((lambda x, i: topi.take(x, i, 0), (4, 8), ((3,), "int32")), "depends on the data"),
        ((topi.cumsum, (8,)), "one block in plain loops"),
        ((topi.nn.relu, (te.var("n"),)), "not a constant"),
        ((topi.floor_divide, ((4,), "int32"), ((4,), "int32")), "by data"),
        ((lambda x: topi.cast(x, "int8"), (4,)), "without clamping"),
        ((topi.asinh, (4,)), "uses asinh"),
        ((topi.sum, ((9,), "float16")), "sums in float16"),
    ],
)
def test_what_has_no_reference_is_refused(workload, reason):
    with pytest.raises(veritune.UnsupportedError, match=reason):
        translate(function(*workload))
