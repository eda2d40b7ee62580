import pytest
from lending import new_library


@pytest.fixture(scope="session")
def built_library(tmp_path_factory):
    return new_library(tmp_path_factory.mktemp("health") / "library")


@pytest.fixture
def library(built_library, tmp_path):
    """A loaded and built project to change."""
    return built_library.copy(tmp_path / "library")
