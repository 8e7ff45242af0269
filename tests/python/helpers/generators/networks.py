"""Small networks of common layers, whose batch and whose length, or height and width, are open."""

import numpy as np

from models import floats, ints, model, node


class Network:
    def __init__(self, random):
        self.random = random
        self.channels = self.pick(3, 8, 16, 20)
        self.last = "x"
        self.nodes = []
        self.weights = {}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def add(self, kind, *operands, **attributes):
        """An operand is a result's name or a constant."""
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"w{len(self.weights)}")
            if not isinstance(operand, str):
                self.weights[names[-1]] = operand
        self.last = f"t{len(self.nodes)}"
        self.nodes.append(node(kind, ",".join(names), self.last, **attributes))
        return self.last

    def weight(self, *shape):
        return self.random.standard_normal(shape, np.float32) / np.float32(np.prod(shape) ** 0.25)


def convolution(net):
    size, stride, outputs = net.pick(1, 3, 3, 5), net.pick(1, 1, 2), net.pick(8, 16, 24, 64)
    weight = net.weight(outputs, net.channels, size, size)
    pads = [net.pick(size // 2, size // 2, 0)] * 4
    net.add("Conv", net.last, weight, net.weight(outputs), strides=[stride] * 2, pads=pads)
    net.add(net.pick("Relu", "HardSwish", "Identity"), net.last)
    net.channels = outputs


def depthwise(net):
    x, weight = net.last, net.weight(net.channels, 1, 3, 3)
    net.add("Add", x, net.add("Conv", x, weight, group=net.channels, pads=[1] * 4))


def pool(net):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    net.add(net.pick("MaxPool", "AveragePool"), net.last, ceil_mode=net.pick(0, 1), **window)


def upsampling(net):
    if net.pick(True, False):
        net.add("Resize", net.last, "", floats(1, 1, 2, 2), mode=net.pick("nearest", "linear"))
    else:
        weight = net.weight(net.channels, net.channels, 2, 2)
        net.add("ConvTranspose", net.last, weight, strides=[2, 2])


def excitation(net):
    net.add("Mul", net.last, net.add("Sigmoid", net.add("GlobalAveragePool", net.last)))


def dense(net):
    outputs = net.pick(8, 24, 40)
    net.add(
        "Add", net.add("MatMul", net.last, net.weight(net.channels, outputs)), net.weight(outputs)
    )
    net.add(net.pick("Relu", "Gelu", "Tanh"), net.last)
    net.channels = outputs


def normalization(net):
    net.add("LayerNormalization", net.last, net.weight(net.channels), net.weight(net.channels))


def attention(net):
    x = net.last
    query, key = (net.add("MatMul", x, net.weight(net.channels, 8)) for _ in range(2))
    scores = net.add("MatMul", query, net.add("Transpose", key, perm=[0, 2, 1]))
    net.add("MatMul", net.add("Softmax", net.add("Mul", scores, np.float32(0.1))), x)


def shift(net):
    x = net.last
    start, step = net.pick((1, 1), (0, 2), (-3, 1))
    net.add("Slice", x, ints(start), ints(2**62), ints(1), ints(step))
    net.add("Concat", net.last, x, axis=1)


def padding(net):
    net.add("Pad", net.last, ints(0, 2, 0, 0, 1, 0))


def random_network(random):
    """The model, and the shape of its input x."""
    net = Network(random)
    if net.pick(True, False):
        shape = ["batch", net.channels, "height", "width"]
        layers = (convolution, convolution, depthwise, pool, upsampling, excitation)
    else:
        shape = ["batch", "length", net.channels]
        layers = (dense, dense, normalization, attention, shift, padding)
    for _ in range(net.pick(2, 3, 4)):
        net.pick(*layers)(net)
    return model(net.nodes, {"x": shape}, net.weights, outputs=net.last), shape
