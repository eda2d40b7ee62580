import os

import pytest

from lake.settings import CATALOGS
from local_servers import S3, Postgres
from support import Project, clean_environment


def pytest_configure(config):
    environment = clean_environment()
    os.environ.clear()
    os.environ.update(environment)
    # The fork server finds `preload` through this.
    os.environ["PYTHONPATH"] = str(config.rootpath / "tests/python")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server


@pytest.fixture
def project(tmp_path):
    """A project with no models and no lake, in a folder whose name needs quoting."""
    return Project.bare(tmp_path / "ann's project")


@pytest.fixture(params=CATALOGS)
def any_catalog(request, project):
    """`project`, once on each kind of catalog."""
    project.env["LAKE_CATALOG"] = request.param
    if request.param == "postgres":
        project.env |= request.getfixturevalue("postgres").new_database()
    return project


@pytest.fixture
def team(project, postgres, s3):
    """`project` on PostgreSQL and encrypted S3, with an administrator's credentials."""
    storage = {"LAKE_STORAGE": f"s3://{s3.new_bucket()}/lake"}
    project.env |= postgres.new_database() | s3.env | storage
    return project
