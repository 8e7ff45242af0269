"""Operators that pick elements by their values, and those on labels."""

import numpy as np

from generators.draft import require


def exact(draft, x):
    """What is picked must not hang on how an earlier node has rounded."""
    if x.is_float and any(x is result for result in draft.results):
        return draft.input(np.round(draft.data(np.float32, x.shape) * 2), x.dtype)
    return x


def top_k(draft, x):
    require(x.value.size > 0)
    x, axis = exact(draft, x), draft.axis(x)
    count = draft.between(1, x.shape[axis])
    if draft.opset < 10:
        draft.add("TopK", [x], 2, axis=axis, k=count)
    else:
        largest = draft.maybe(draft.between(0, 1))
        draft.add("TopK", [x, draft.given([count], np.int64)], 2, axis=axis, largest=largest)


def non_zero(draft, x):
    if x.rank == 0:
        draft.distrust("onnxruntime", "it gives a scalar one row of coordinates, not none")
    draft.add("NonZero", [exact(draft, x)])


def compress(draft, x):
    axis = draft.maybe(draft.axis(x))
    extent = x.value.size if axis is None else x.shape[axis]
    condition = draft.given(draft.data(bool, draft.between(extent // 2, extent)))
    draft.add("Compress", [x, condition], axis=axis)


def unique(draft, x):
    require(x.value.size > 0)
    x = draft.input(draft.data(bool, x.shape), x.dtype) if draft.chance() else exact(draft, x)
    axis = draft.maybe(draft.axis(x))
    draft.add(
        "Unique", [x], draft.between(1, 4), axis=axis, sorted=draft.maybe(draft.between(0, 1))
    )


def non_max_suppression(draft, x):
    require(x.rank == 3 and x.dtype == np.float32 and x.value.size > 0)
    # Whole numbers make the areas exact, and no ratio of two is near the thresholds.
    boxes = draft.given(draft.random.integers(0, 6, (x.shape[0], x.shape[2], 4)), np.float32)
    operands = [
        boxes,
        exact(draft, x),
        draft.given([draft.pick([0, 1, 3, 100])], np.int64),
        draft.maybe(draft.given([draft.pick([0.101, 0.301, 0.601])], np.float32)),
        draft.maybe(draft.given([draft.pick([-0.5, 0, 1])], np.float32)),
    ]
    draft.add("NonMaxSuppression", operands, center_point_box=draft.maybe(draft.between(0, 1)))


def loss(draft, x):
    require(x.is_float and x.rank >= 2 and x.value.size > 0)
    classes = x.shape[1]
    labels = draft.random.integers(0, classes, x.shape[:1] + x.shape[2:])
    ignored = draft.maybe(draft.pick([-100, -1, 0, classes]))
    if ignored is not None:
        labels.flat[0] = ignored
        require((labels != ignored).any())
    weights = draft.maybe(draft.given(draft.random.uniform(0.5, 2, classes), x.dtype))
    if not x.is_finite:
        draft.distrust("onnx.reference", "departs from the function's body on infinite scores")
    kind, outputs = draft.pick([("NegativeLogLikelihoodLoss", 1), ("SoftmaxCrossEntropyLoss", 2)])
    draft.add(
        kind,
        [x, draft.given(labels, draft.pick([np.int32, np.int64])), weights],
        draft.between(1, outputs),
        ignore_index=ignored,
        reduction=draft.pick([None, "none", "sum", "mean"]),
    )


def tf_idf(draft, x):
    require(x.rank in (1, 2) and x.value.size > 0)
    words = draft.input(draft.random.integers(0, 3, x.shape), draft.pick([np.int32, np.int64]))
    pool, starts = [], []
    for size in (1, 2, 3):
        starts.append(len(pool))
        for gram in draft.random.choice(3**size, 2, replace=False):
            pool += map(int, np.unravel_index(gram, (3,) * size))
    weights = draft.maybe(draft.random.uniform(0.5, 2, 6).tolist())
    shortest = draft.between(1, 3)
    draft.add(
        "TfIdfVectorizer",
        [words],
        mode=draft.pick(["TF", "IDF", "TFIDF"]),
        min_gram_length=shortest,
        max_gram_length=draft.between(shortest, 3),
        max_skip_count=draft.between(0, 3),
        ngram_counts=starts,
        # The peers look up a weight by its place in the output, not in the pool.
        ngram_indexes=list(range(6)) if weights else draft.random.permutation(8)[:6].tolist(),
        pool_int64s=pool,
        weights=weights,
    )


GENERATORS = [top_k, non_zero, compress, unique, non_max_suppression, loss, tf_idf]
