import pytest

from skewfit.catalogue.sources import load_splits, obtain


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """The demo's training and test parts."""
    folder = tmp_path_factory.mktemp("pictures")
    obtain("digit-pictures", folder)
    return tuple(load_splits("digit-pictures", folder).values())
