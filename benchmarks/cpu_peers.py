"""The engines that speed.py compares Veritune with. Most first convert the model's file."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from engines import Feeds, Runner, open_onnxruntime, open_openvino

TVM_BATCH = 64  # MetaSchedule's default


@dataclass(frozen=True)
class Conversion:
    model: Path
    result: Path
    threads: int
    trials: int  # for each of the model's kernels, in an engine that tunes

    def copy(self) -> Path:
        """The model in one file beside the result, for a converter that may write there."""
        path = self.result.with_suffix(".onnx")
        onnx.save(onnx.load(self.model), path)
        return path


@dataclass(frozen=True)
class Peer:
    name: str
    open: Callable[[Path, int], Runner]
    convert: Callable[[Conversion], None] | None = None
    file: str = ""  # the converted one, named by the settings that it depends on


def convert_for_mnn(job: Conversion) -> None:
    sys.modules["MNN.tools.utils.log"] = None  # type: ignore[assignment]  # no usage reports
    from MNN.tools.mnnconvert import convert

    files = ["--modelFile", str(job.copy()), "--MNNModel", str(job.result)]
    convert(["mnnconvert", "-f", "ONNX", *files])


def open_mnn(path: Path, threads: int) -> Runner:
    from MNN import expr, nn

    modules: list[Any] = []
    runtime = nn.create_runtime_manager(({"numThread": threads, "precision": "high"},))

    def variable(array: NDArray[Any]) -> Any:
        if array.dtype == np.float32:
            return expr.const(array, array.shape, expr.NCHW, expr.float)
        return expr.const(array.astype(np.int32), array.shape, expr.NCHW, expr.int)

    def run(feeds: Feeds) -> NDArray[Any]:
        if not modules:  # it needs the inputs' names
            settings = {"runtime_manager": runtime, "shape_mutable": False, "rearrange": True}
            modules.append(nn.load_module_from_file(str(path), list(feeds), [], **settings))
        results = modules[0].forward([variable(array) for array in feeds.values()])
        return np.array(expr.convert(results[0], expr.NCHW).read())

    return run


def convert_for_ncnn(job: Conversion) -> None:
    import pnnx

    files = ["pnnxparam", "pnnxbin", "pnnxpy", "pnnxonnx", "ncnnpy", "ncnnbin"]
    words = [f"{name}={job.result.with_suffix('.' + name)}" for name in files]
    command = [pnnx.EXEC_PATH, job.copy(), "fp16=0", f"ncnnparam={job.result}", *words]
    subprocess.run(command, check=True, capture_output=True)


def open_ncnn(path: Path, threads: int) -> Runner:
    import ncnn

    network = ncnn.Net()
    network.opt.num_threads = threads
    for narrowing in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(network.opt, f"use_{narrowing}", False)
    if network.load_param(str(path)) or network.load_model(str(path.with_suffix(".ncnnbin"))):
        raise ValueError("it lacks a layer")

    def run(feeds: Feeds) -> NDArray[Any]:
        arrays = [it if it.dtype == np.float32 else it.astype(np.int32) for it in feeds.values()]
        with network.create_extractor() as extractor:
            for position, array in enumerate(arrays):
                unbatched = array[0] if len(array) == 1 else array
                extractor.input(f"in{position}", ncnn.Mat(unbatched).clone())
            return np.array(extractor.extract("out0")[1])

    return run


def convert_for_tvm(job: Conversion) -> None:
    """Fuses operators, and tunes each kernel with MetaSchedule."""
    os.environ["TVM_NUM_THREADS"] = str(job.threads)
    import tvm
    from tvm.relax.frontend.onnx import from_onnx
    from tvm.s_tir import meta_schedule

    from veritune.tvm._replay import default_builder

    processor = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": job.threads})
    folder = job.result.with_suffix(".tuning")
    with target:
        module = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(job.model)))
        module = tvm.relax.get_pipeline("zero")(module)
    # A first batch is drawn at random either way, and the evolutionary search draws it slowly.
    learns = job.trials > TVM_BATCH
    timing = meta_schedule.runner.EvaluatorConfig(number=1, min_repeat_ms=20)
    meta_schedule.relax_integration.tune_relax(
        module,
        {},
        target,
        str(folder),
        2**30,
        job.trials,
        num_trials_per_iter=min(job.trials, TVM_BATCH),
        builder=default_builder(),
        runner=meta_schedule.runner.LocalRunner(evaluator_config=timing),
        cost_model="xgb" if learns else "random",
        strategy="evolutionary" if learns else "replay-trace",
    )
    # Not `compile_relax`, which gives this module the speed of an untuned one.
    with target:
        module = tvm.relax.transform.MetaScheduleApplyDatabase(str(folder))(module)
    tvm.compile(module, target).export_library(str(job.result))


def open_tvm(path: Path, threads: int) -> Runner:
    os.environ["TVM_NUM_THREADS"] = str(threads)
    import tvm

    machine = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(path)), tvm.cpu())

    def run(feeds: Feeds) -> NDArray[Any]:
        result = machine["main"](*map(tvm.runtime.tensor, feeds.values()))
        return np.asarray((result if hasattr(result, "numpy") else result[0]).numpy())

    return run


def convert_for_iree(job: Conversion) -> None:
    import iree.compiler

    source = job.result.with_suffix(".mlir")
    importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", str(job.model)]
    subprocess.run([*importer, "-o", source], check=True, capture_output=True)
    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    flags += ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
    iree.compiler.compile_file(str(source), extra_args=flags, output_file=str(job.result))


def open_iree(path: Path, threads: int) -> Runner:
    import iree.runtime

    iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    module = iree.runtime.load_vm_flatbuffer_file(str(path), driver="local-task")
    names = module.vm_module.function_names
    function = module[next(name for name in names if "$" not in name and "__" not in name)]

    def run(feeds: Feeds) -> NDArray[Any]:
        result = function(*feeds.values())
        return np.asarray(result[0] if isinstance(result, tuple) else result)

    return run


PEERS = {
    "onnxruntime": Peer("ONNX Runtime", open_onnxruntime),
    "openvino": Peer("OpenVINO", open_openvino),
    "mnn": Peer("MNN", open_mnn, convert_for_mnn, "model.mnn"),
    "ncnn": Peer("ncnn", open_ncnn, convert_for_ncnn, "model.param"),
    "tvm": Peer("TVM", open_tvm, convert_for_tvm, "model-{threads}-{trials}.so"),
    "iree": Peer("IREE", open_iree, convert_for_iree, "model.vmfb"),
}
