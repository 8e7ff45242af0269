"""NonMaxSuppression at a detector's sizes, where few scores or many may pass the threshold."""

import numpy as np
import pytest

import veritune
from backends import ACCELERATORS, on
from models import parsed, run_onnxruntime

# Among random boxes, some overlap always lies within rounding of the limit.
pytestmark = pytest.mark.filterwarnings(
    "ignore:the check of the whole model is inconclusive",
    "ignore:.*a clamp hides",
)

CLASSES = 40


def suppression(batch, count, most):
    """With no `most`, that is an input."""
    inputs = f"float[{batch}, {count}, 4] boxes, float[{batch}, {CLASSES}, {count}] scores"
    inputs += "" if most else ", int64[1] most"
    constants = "float[1] overlap = {0.301}, float[1] threshold = {0.25}"
    constants += f", int64[1] most = {{{most}}}" if most else ""
    return parsed(f"""g ({inputs}) => (int64[?, 3] y) <{constants}> {{
        y = NonMaxSuppression(boxes, scores, most, overlap, threshold) }}""")


def detections(batch, count, classes, passing):
    """Each of the passing boxes does so in one item, and in one of so many classes. Scores tie."""
    random = np.random.default_rng(passing)
    corners = random.integers(0, 30, (batch, count, 2))
    boxes = np.dstack([corners, corners + random.integers(1, 8, corners.shape)])
    scores = np.full((batch, CLASSES, count), 0.25, np.float32)
    kinds = np.resize(random.permutation(CLASSES)[:classes], passing)
    places = random.integers(0, batch, passing), kinds, random.permutation(count)[:passing]
    scores[places] = random.integers(3, 9, passing) / 8
    return {"boxes": np.float32(boxes), "scores": scores}


def assert_chooses_alike(module, source, feeds):
    np.testing.assert_array_equal(module.run(feeds)["y"], run_onnxruntime(source, feeds)["y"])


# The short cut has room for 16 of these classes and 514 of these boxes.
@pytest.mark.parametrize("most", [25, 515])
def test_the_same_boxes_are_chosen_however_many_pass(most):
    source = suppression(2, 520, most)
    module = veritune.compile(source, strict=True)
    for classes, passing in [(1, 0), (1, 1), (3, 40), (16, 514), (17, 514), (1, 514), (1, 515)]:
        assert_chooses_alike(module, source, detections(2, 520, classes, passing))


def test_the_boxes_may_be_open_and_their_limit_an_input():
    source = suppression("B", "N", None)
    module = veritune.compile(source, strict=True)
    for batch, count, passing, most in [(2, 900, 90, 5), (1, 30, 30, 99), (2, 1400, 1300, 99)]:
        feeds = detections(batch, count, 4, passing) | {"most": np.array([most])}
        assert_chooses_alike(module, source, feeds)


@on(ACCELERATORS)
def test_an_accelerator_takes_both_ways(backend):
    source = suppression(1, 520, 6)
    module = veritune.compile(source, strict=True, **backend.options)
    for classes in (2, 20):
        assert_chooses_alike(module, source, detections(1, 520, classes, 60))
