import os

import pytest
from filelock import FileLock

import quick
from dev.local_servers import S3, Postgres
from lake.project.init import init
from lake.settings import CATALOGS
from support import SHOP_ORDERS, Project, clean_environment


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Only the tests of `make quick`.")
    parser.addoption("--list-slow", action="store_true", help="Write slow_tests.txt again.")


def pytest_configure(config):
    environment = clean_environment()
    os.environ.clear()
    os.environ.update(environment)
    # The fork server finds `preload` through this.
    os.environ["PYTHONPATH"] = str(config.rootpath / "tests/python")


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        slow = quick.read_slow_list()
        items[:] = [item for item in items if quick.is_quick(item, slow)]
    # The longest files go first, so that no worker is left alone with one at the end.
    longest = ("test_spark.py", "test_incremental.py", "test_install.py", "test_runs.py")
    items.sort(key=lambda item: item.path.name not in longest)


def pytest_terminal_summary(terminalreporter, config):
    if config.option.list_slow:
        reports = (report for group in terminalreporter.stats.values() for report in group)
        quick.write_slow_list(each for each in reports if isinstance(each, pytest.TestReport))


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


@pytest.fixture(scope="session")
def built_shop(tmp_path_factory):
    """The example project with a small history in `data/`, built in prod. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    # Parallel workers share one.
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "the shop"
    shop = Project(root)
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            init(root)
            shop.lake("generate", "data", "--orders", SHOP_ORDERS)
            shop.lake("load", "data")
            shop.lake("build", "--target", "prod")
    return shop


@pytest.fixture
def shop(built_shop, tmp_path):
    """A copy of `built_shop` to change."""
    return built_shop.copy(tmp_path / "shop")
