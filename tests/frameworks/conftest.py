import numpy as np
import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """No test reads or writes the user's own records."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def assert_close():
    """Requires a relative L2 distance of at most 3e-5, and prints it for `pytest -rP`."""

    def check(actual, expected):
        expected = np.asarray(expected, np.float64)
        assert actual.shape == expected.shape
        distance = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        print(f"relative L2 distance: {distance:.1e}")
        assert distance <= 3e-5

    return check


@pytest.fixture
def images():
    """Makes channels-last noise whose colour differs between images, as photographs' does."""
    rng = np.random.default_rng(0)

    def make(count, size):
        noise = rng.standard_normal((count, size, size, 3), np.float32)
        return noise + rng.standard_normal((count, 1, 1, 3), np.float32)

    return make


@pytest.fixture
def calibrated(images):
    """Builds a Keras application for logits, with its normalisations fitted to random images.

    Untrained, its outputs would vanish, and prove nothing.
    """
    import keras

    def build(application, size):
        keras.utils.set_random_seed(0)
        rng = np.random.default_rng(0)
        model = application(weights=None, classifier_activation=None)
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.0
                # Most units are then active, so rounding errors stay small.
                layer.beta.assign(rng.uniform(0.5, 1, layer.beta.shape))
        model(images(4, size), training=True)
        return model

    return build
