"""Converts the two files of an MXNet model to ONNX. MXNet is retired, so it is not needed."""

from pathlib import Path

import onnx

from veritune._arguments import to_text
from veritune._errors import UnsupportedError
from veritune._frameworks.mxnet_builder import Builder
from veritune._frameworks.mxnet_operators import OPERATORS
from veritune._frameworks.mxnet_params import find_params, prefix_of, read_params
from veritune._frameworks.mxnet_symbol import read_symbol


def to_onnx(symbol: Path, params: Path | None = None) -> onnx.ModelProto:
    """Convert PREFIX-symbol.json, by default with the latest PREFIX-EPOCH.params beside it.

    The variables that have no stored value are the inputs. Their dimensions are open, but for
    those that the symbol declares, and the channels that a first convolution takes.
    """
    nodes, heads = read_symbol(symbol)
    operators = [node for node in nodes if not node.is_variable]
    if unknown := sorted({node.op for node in operators} - OPERATORS.keys()):
        raise UnsupportedError(f"these MXNet operators are not supported: {', '.join(unknown)}")

    params = params or find_params(symbol)
    if params is None:
        missing = symbol.with_name(f"{prefix_of(symbol)}-0000.params")
        build = Builder(nodes, {}, f'but there is no "{missing}", nor a later epoch')
    else:
        build = Builder(nodes, read_params(params), f'which "{params}" lacks')
    for node in operators:
        build.begin(node)
        build.define(node, OPERATORS[node.op](node, build))
        node.require_all_read()
    return build.finish(to_text(prefix_of(symbol)), heads)
