import pandas as pd
import pytest

from skewfit.catalogue.sources import load_parts, obtain


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    """The demo's training and test parts."""
    folder = tmp_path_factory.mktemp("reviews")
    obtain("reviews", folder)
    return tuple(load_parts("reviews", folder).values())


@pytest.fixture(scope="session")
def frame():
    return lambda *rows: pd.DataFrame(rows, columns=["text", "aspect"])
