"""The package works once installed outside the checkout, under paths with spaces."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from figures import assert_marts_match_files

from support import REPOSITORY, Project, clean_environment

UV = Path(sys.executable).with_name("uv")


def run(*command, folder=None):
    env = clean_environment()
    del env["PYTHONPATH"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(folder, *requirement):
    run(UV, "venv", "--python", sys.executable, folder)
    # A new hard link would move the change time of dbt's files in our own environment too. A build
    # in another test would then take them for edited, and start dbt once more.
    options = ("--constraint", "constraints.txt", "--link-mode", "copy")
    run(UV, "pip", "install", "--python", folder, *options, *requirement, folder=REPOSITORY)
    return folder


def package_files(environment):
    [packages] = environment.glob("lib/*/site-packages")
    files = (*packages.glob("lake/**/*"), packages / "dbt_lake.py")
    return {
        file.relative_to(packages): file.read_bytes()
        for file in files
        if file.is_file() and file.suffix != ".pyc"
    }


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files of the checkout, committed in a repository of their own."""
    copy = tmp_path_factory.mktemp("install") / "a clone"
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", folder=REPOSITORY)
    for name in (each for each in listed.split("\0") if (REPOSITORY / each).is_file()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, copy / name)
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    for step in (("init",), ("add", "."), ("commit", "-m", "All")):
        run("git", *identity, *step, folder=copy)
    return copy


@pytest.fixture(scope="module")
def from_wheel(repository):
    run(UV, "build", folder=repository)
    return install(repository.with_name("from wheel"), *repository.glob("dist/*.whl"))


def test_init_demo_and_plain_dbt_work_from_the_wheel(from_wheel, tmp_path):
    lake, shop = from_wheel / "bin/lake", Project(tmp_path / "my shop")
    run(lake, "init", shop.root)
    output = run(lake, "demo", folder=shop.root)
    assert "Philadelphia" in output and "Try next" in output
    assert (shop.root / "site/index.html").is_file()
    assert_marts_match_files(shop, shop.root / "demo-data")

    published = shop.snapshot()
    assert "Everything is up to date" in shop.lake("demo", folder="models").output
    assert "ERROR=0" in run(from_wheel / "bin/dbt", "build", folder=shop.root)
    assert shop.snapshot() == published
    views = "select count(*) from duckdb_views() where schema_name = 'dev_tester'"
    assert shop.value(views, "dev") == len(list(shop.root.glob("models/*/*.sql")))

    spark = [lake, "build", "--target", "prod", "--spark", "local"]
    refusal = subprocess.run(spark, cwd=shop.root, capture_output=True, text=True)
    assert refusal.returncode == 1 and "Install the `spark` extra" in refusal.stderr


def test_a_git_url_installs_the_same_files(repository, from_wheel):
    url = f"datalake @ git+{repository.as_uri()}"
    from_git = install(repository.with_name("from git"), "--no-deps", url)
    assert package_files(from_git) == package_files(from_wheel)
