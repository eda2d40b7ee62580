import pytest
from crew import Crew


@pytest.fixture
def crew(tmp_path, postgres, s3):
    return Crew(tmp_path, postgres, s3)
