"""Fourier transforms, windows and mel filters."""

import numpy as np

from generators.draft import code_of, require


def size(draft, number):
    return None if number is None else draft.given(number, np.int64)


def dft(draft, x):
    require(x.is_float and x.rank >= 3 and x.shape[-1] in (1, 2) and x.value.size > 0)
    axis = draft.pick([*range(-x.rank, -1), *range(x.rank - 1)])
    inverse = draft.between(0, 1)
    onesided = int(x.shape[-1] == 1 + inverse and x.shape[axis] > 1 and draft.chance())
    lengths = [None, draft.between(1, 12)] + [640] * (x.value.size <= 4 * x.shape[axis])
    length = draft.pick(lengths)
    if length == 640:
        draft.distrust("onnxruntime", "a transform of this length has only three right digits")
    if inverse and onesided and length and length // 2 + 1 != x.shape[axis]:
        draft.distrust("onnxruntime", "it does not pad or cut half a spectrum to suit dft_length")
    operands = [x, size(draft, length)]
    if draft.opset >= 20:
        draft.add("DFT", [*operands, size(draft, axis)], inverse=inverse, onesided=onesided)
    else:
        draft.add("DFT", operands, axis=axis, inverse=inverse, onesided=onesided)


def stft(draft, x):
    require(x.is_float and x.rank == 3 and x.shape[2] in (1, 2) and x.value.size > 0)
    length = draft.between(1, x.shape[1])
    window = draft.maybe(draft.operand(x.dtype, (length,)))
    stated = size(draft, draft.maybe(length) if window else length)
    onesided = draft.maybe(draft.between(0, 1)) if x.shape[2] == 1 else 0
    draft.add("STFT", [x, size(draft, draft.between(1, 3)), window, stated], onesided=onesided)


def window(draft, _):
    kind = draft.pick(["HannWindow", "HammingWindow", "BlackmanWindow"])
    is_adjustable = kind == "HammingWindow" and draft.opset >= 29
    draft.add(
        kind,
        [size(draft, draft.between(2, 30))],
        periodic=draft.maybe(draft.between(0, 1)),
        output_datatype=draft.maybe(code_of(np.float64)),
        alpha=draft.maybe(0.6) if is_adjustable else None,
        beta=draft.maybe(0.3) if is_adjustable else None,
    )


def mel_weights(draft, _):
    sizes = [draft.between(1, 12), draft.between(8, 64), draft.pick([8000, 16000])]
    edges = [draft.pick([0, 21.3, 133.7]), draft.pick([3001.7, 4000])]
    operands = [size(draft, n) for n in sizes] + [draft.given(f, np.float32) for f in edges]
    draft.add("MelWeightMatrix", operands)


GENERATORS = [dft, stft, window, mel_weights]
