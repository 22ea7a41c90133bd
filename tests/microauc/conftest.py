import numpy as np
import pytest


@pytest.fixture(scope="session")
def tagged():
    """Sparse word counts with skewed labels, as 400 training rows and 3,000 test rows."""
    rng = np.random.default_rng(0)
    X = rng.poisson(0.2, (3400, 30)).astype(float)
    logits = 1.5 * X @ rng.normal(size=(30, 6)) - np.linspace(1, 5, 6)
    y = (logits + rng.logistic(size=logits.shape) > 0).astype(int)
    return X[:400], y[:400], X[400:], y[400:]
