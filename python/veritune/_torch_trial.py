"""Runs a captured graph once in PyTorch, to see whether it is a plain function of its inputs."""

from collections.abc import Sequence
from typing import Any

import torch

from veritune._errors import UnsupportedError
from veritune._torch_weights import is_same


def _require_plain(tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        if tensor.device.type != "cpu":
            raise UnsupportedError(f"it has a tensor on {tensor.device}, and not on the CPU")
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            raise UnsupportedError(f"it has a tensor of the class {type(tensor).__name__}")
        if tensor.layout != torch.strided or tensor.is_complex() or tensor.is_quantized:
            raise UnsupportedError("it has a sparse, complex or quantised tensor")


def _require_closed(graph: Any) -> None:
    """Its results must follow from the values of its arguments, and from nothing else."""
    if [*graph.parameters(), *graph.buffers()]:
        raise UnsupportedError("it holds weights that are not among its arguments")
    if any("as_strided" in str(node.target) for node in graph.graph.nodes):
        raise UnsupportedError("it reads memory through as_strided")


def _memory(tensors: Sequence[Any]) -> list[int]:
    return [tensor.untyped_storage().data_ptr() for tensor in tensors if tensor.numel()]


def try_eagerly(graph: Any, arguments: Sequence[Any]) -> list[Any]:
    """Its results. UnsupportedError names anything it does that a compiled function would not.

    It runs on copies, and leaves the random generator and the gradient mode as they were.
    """
    tensors = [it for it in arguments if torch.is_tensor(it)]
    _require_plain(tensors)
    _require_closed(graph)
    if torch.is_autocast_enabled("cpu"):
        raise UnsupportedError("autocast is on")
    records_gradients, generator = torch.is_grad_enabled(), torch.get_rng_state()
    # Tensors made in inference mode do not count the writes to them.
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        with torch.enable_grad():
            copied = [it.clone() if torch.is_tensor(it) else it for it in arguments]
        copies = [it for it in copied if torch.is_tensor(it)]
        versions = [copy._version for copy in copies]
        with torch.set_grad_enabled(records_gradients):
            results = list(graph(*copied))
            switches_mode = torch.is_grad_enabled() != records_gradients
        is_random = not torch.equal(generator, torch.get_rng_state())

    outputs = [it for it in results if torch.is_tensor(it)]
    _require_plain(outputs)
    memory = _memory(outputs)
    if len(set(memory)) < len(memory) or set(memory) & set(_memory(copies)):
        raise UnsupportedError("a result shares its memory with an input or another result")
    if any(output.requires_grad for output in outputs):
        raise UnsupportedError("it needs gradients; call it under torch.no_grad()")
    if versions != [it._version for it in copies] or not all(map(is_same, tensors, copies)):
        raise UnsupportedError("it writes to an input or a buffer, as in training mode")
    if is_random:
        raise UnsupportedError("it draws random numbers, as dropout does in training mode")
    if switches_mode:
        raise UnsupportedError("it turns gradients on or off for the code after it")
    reads_values = any(node.meta.get("unbacked_bindings") for node in graph.graph.nodes)
    if reads_values and len(outputs) < len(results):
        raise UnsupportedError("it returns a Python number that may depend on a tensor's values")
    return results
