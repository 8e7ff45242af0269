"""Runs in MXNet's own environment: export_mxnet.py FOLDER NAME...

A name is "tiny", "operators", or a model of Gluon's vision zoo with its image size, as in
"alexnet:224". Each becomes NAME-symbol.json, NAME-0000.params, and NAME.npz with the input and
MXNet's outputs.
"""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon import nn
from mxnet.gluon.model_zoo import vision

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return mx.nd.array(RANDOM.standard_normal(shape))


def uniform(low, high, shape):
    return mx.nd.array(RANDOM.uniform(low, high, shape))


def calibrate(net, batch):
    """Keeps every layer's output near 1. With default weights the last ones are near 1e-9."""

    def adjust(block, inputs):
        (x,) = inputs
        if isinstance(block, nn.BatchNorm):
            # Layers after a pooling may see few values, so the floor keeps the gain moderate.
            variance = x.asnumpy().var(axis=(0, 2, 3))
            block.running_mean.set_data(x.mean(axis=(0, 2, 3)))
            block.running_var.set_data(mx.nd.array(variance + 0.1 * variance.mean()))
            block.gamma.set_data(uniform(0.5, 1.5, block.gamma.shape))
            block.beta.set_data(uniform(0, 1, block.beta.shape))
        elif block.bias is not None:
            block.bias.set_data(uniform(-0.2, 0.2, block.bias.shape))

    def watch(block):
        if isinstance(block, (nn.BatchNorm, nn.Conv2D, nn.Dense)):
            hooks.append(block.register_forward_pre_hook(adjust))

    net.initialize(mx.init.Xavier("uniform", "in", 6))
    net(batch[:1])  # settles the weights' shapes
    hooks = []
    net.apply(watch)
    net(batch).wait_to_read()
    for hook in hooks:
        hook.detach()


def export_block(net, prefix, size):
    calibrate(net, normal(2, 3, size, size))
    net.hybridize()
    data = normal(1, 3, size, size)
    output = net(data).asnumpy()
    net.export(str(prefix))
    (name,) = mx.sym.load(f"{prefix}-symbol.json").list_outputs()
    np.savez(f"{prefix}.npz", data=data.asnumpy(), **{name: output})


def tiny():
    net = nn.HybridSequential()
    net.add(
        nn.BatchNorm(scale=False),
        nn.Conv2D(4, 3, padding=1),
        nn.BatchNorm(),
        nn.Activation("relu"),
        nn.MaxPool2D(3, 2, ceil_mode=True),
        nn.Conv2D(4, 3, padding=1, groups=4, use_bias=False),
        nn.AvgPool2D(3, 1, 1),
        nn.GlobalAvgPool2D(),
        nn.Dropout(0.5),
        nn.Dense(5),
    )
    return net


def operators():
    """Every operator, once with MXNet's defaults and then with each attribute that is handled."""
    sym = mx.sym
    x = sym.var("data")
    positive = sym.sigmoid(x) + 1
    means = sym.Pooling(positive, global_pool=True, pool_type="avg", kernel=(2, 2), pad=(1, 1))
    rows, volume = x.reshape((0, 0, -1)), x.reshape((0, 2, 2, 6, 8))
    yield sym.Convolution(x, kernel=(3, 2), num_filter=5)
    yield sym.Convolution(
        x, kernel=(3, 2), stride=(2, 1), pad=(2, 1), dilate=(1, 3), num_filter=6, num_group=2
    )
    yield sym.Convolution(rows, kernel=(3,), num_filter=2, no_bias=True, workspace=64)
    yield sym.Convolution(volume, kernel=(1, 2, 3), num_filter=2)
    yield sym.FullyConnected(x, num_hidden=3)
    yield sym.FullyConnected(x, num_hidden=3, flatten=False)
    yield sym.FullyConnected(x, num_hidden=3, flatten=False, no_bias=True)
    yield sym.BatchNorm(x)
    yield sym.BatchNorm(x, fix_gamma=False, eps=0.1, use_global_stats=True)
    yield sym.Pooling(x, kernel=(2, 3))
    yield sym.Pooling(x, global_pool=True)
    yield sym.Pooling(x, kernel=(3, 3), pad=(1, 1), pool_type="avg")
    yield means
    for convention in ("valid", "full"):
        for pad in (0, 1):
            window = {"kernel": (3, 3), "stride": (2, 2), "pad": (pad, pad)}
            window["pooling_convention"] = convention
            yield sym.Pooling(x, **window)
            yield sym.Pooling(x, pool_type="avg", **window)
            yield sym.Pooling(x, pool_type="avg", count_include_pad=False, **window)
    for kind in ("relu", "sigmoid", "softrelu", "softsign", "tanh"):
        yield sym.Activation(x, act_type=kind)
    yield from (sym.LeakyReLU(x), sym.LeakyReLU(x, act_type="elu", slope=0.7))
    yield from (sym.LRN(x * 30, nsize=3), sym.LRN(x, nsize=3, alpha=0.5, beta=0.6, knorm=1))
    yield from (sym.softmax(x), sym.softmax(x, axis=1, temperature=2), sym.log_softmax(x))
    yield sym.SoftmaxOutput(x)
    yield from (sym.SoftmaxOutput(x, multi_output=True), sym.SoftmaxOutput(x, preserve_shape=True))
    yield from (sym.concat(x, positive), sym.concat(x, positive, x, dim=-1))
    yield from (sym.transpose(x), sym.transpose(x, axes=(0, 2, 3, 1)), sym.flatten(x))
    for shape in [(0, -1), (-1, 0), (4, 0, -1), (0, -2), (-2, 1), (-3, -2), (0, -3, 0), (-3, -3)]:
        yield x.reshape(shape)
    yield from (x.reshape((0, -4, -1, 2, -2)), x.reshape((0, 0, -4, 2, -1, -4, 4, 2)))
    for shape in [(-1, 0), (-2, -3), (-2, 2, 4, -4), (-2, -1, 2, -4)]:
        yield x.reshape(shape, reverse=True)
    yield from (sym.clip(x, -0.5, 1), sym.Dropout(x, p=0.3), sym.identity(x), sym.BlockGrad(x))
    yield from (sym.relu(x), sym.tanh(x), x - 2, x * 0.3, x / 3)
    yield from (x + positive, x - positive, x * positive, x / positive)
    for combine in (sym.broadcast_add, sym.broadcast_sub, sym.broadcast_mul, sym.broadcast_div):
        yield combine(x, means)


def export_symbol(symbol, prefix, shape):
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", data=shape)
    for array in executor.arg_dict.values():
        array[:] = normal(*array.shape)
    for array in executor.aux_dict.values():
        array[:] = uniform(0.01, 0.1, array.shape)  # small, so that eps matters
    weights = {
        name: array
        for name, array in executor.arg_dict.items()
        if name != "data" and not name.endswith("_label")
    }
    mx.model.save_checkpoint(str(prefix), 0, symbol, weights, executor.aux_dict)
    executor.forward(is_train=False)
    outputs = {name: array.asnumpy() for name, array in executor.output_dict.items()}
    np.savez(f"{prefix}.npz", data=executor.arg_dict["data"].asnumpy(), **outputs)


def main(folder, *requests):
    mx.random.seed(0)
    for request in requests:
        name, _, size = request.partition(":")
        prefix = Path(folder) / name
        if name == "operators":
            export_symbol(mx.sym.Group(list(operators())), prefix, (2, 4, 6, 8))
        elif name == "tiny":
            export_block(tiny(), prefix, 8)
        else:
            export_block(vision.get_model(name), prefix, int(size))


if __name__ == "__main__":
    main(*sys.argv[1:])
