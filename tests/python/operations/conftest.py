import pytest
from lake_states import ReadOften


@pytest.fixture
def project(project):
    return ReadOften(project.root, project.env)
