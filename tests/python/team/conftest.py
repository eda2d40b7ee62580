import os

import pytest
from crew import Crew

from dev.local_ceph import Ceph

if os.environ.get("S3_SERVER") == "ceph":

    @pytest.fixture(scope="session")
    def s3():
        with Ceph() as server:
            yield server


@pytest.fixture
def crew(tmp_path, postgres, s3):
    return Crew(tmp_path, postgres, s3)
