import pytest

from lipwise.training.gaussian import sigmoid_fit


@pytest.fixture
def brief_sigmoid_fits(monkeypatch):
    """For tests of what surrounds these fits. test_sigmoid_fit.py runs them whole."""
    monkeypatch.setattr(sigmoid_fit, "_GENERATIONS", 5)
    monkeypatch.setattr(sigmoid_fit, "_DESCENT_STEPS", 20)
