"""`lake init` in a dbt project that already exists."""

import pytest
import yaml

from support import Project

OLD_PROFILES = """\
# Ours.
shop:
  target: local
  outputs:
    local:
      type: duckdb
      path: shop.duckdb
      schema: analytics
      threads: 8
      settings: {default_null_order: nulls_first}
other: {target: a, outputs: {a: {type: postgres}}}
"""


@pytest.fixture
def theirs(tmp_path):
    project = Project(tmp_path / "their project", {"HOME": str(tmp_path)})
    project.write("dbt_project.yml", "name: shop\nprofile: shop\nmodels: {+materialized: table}")
    project.write("models/lowest.sql", "from (values (1), (null)) t(n) order by n limit 1")
    return project


def files(project):
    return {file: file.read_bytes() for file in project.root.rglob("*") if file.is_file()}


def profiles(project):
    return yaml.safe_load((project.root / "profiles.yml").read_text())


def test_it_keeps_the_old_profile_and_its_settings_and_changes_no_model(theirs):
    theirs.write("profiles.yml", OLD_PROFILES)
    ignored = theirs.write(".gitignore", "target/\r\n.env")
    before = files(theirs)
    said = theirs.lake("init", ".").output
    changed = {file.name for file, content in files(theirs).items() if before.get(file) != content}
    assert changed == {"profiles.yml", "profiles.before-lake.yml", ".gitignore"}
    assert all(name in said for name in changed) and "--workflows" in said
    assert (theirs.root / "profiles.before-lake.yml").read_text() == OLD_PROFILES
    assert ignored.read_text().split() == ["target/", ".env", ".lake/", "profiles.before-lake.yml"]
    assert profiles(theirs)["other"] == yaml.safe_load(OLD_PROFILES)["other"]

    adopted = files(theirs)
    assert "Nothing was written" in theirs.lake("init", ".").output
    assert files(theirs) == adopted
    theirs.lake("build", "--target", "prod")
    assert theirs.rows("from analytics.lowest") == [(None,)]


def test_a_personal_profile_gives_its_schema_and_none_of_its_options(theirs):
    personal = theirs.write("../.dbt/profiles.yml", OLD_PROFILES)
    assert "sets settings" in theirs.lake("init", ".").output
    prod = profiles(theirs)["shop"]["outputs"]["prod"]
    assert prod["schema"] == "analytics" and "settings" not in prod
    assert list(profiles(theirs)) == ["shop"] and personal.read_text() == OLD_PROFILES


def test_workflows_are_added_on_request_and_never_overwritten(theirs):
    mine = theirs.write(".github/workflows/deploy.yml", "mine")
    assert "deploy.yml was left as it is" in theirs.lake("init", ".", "--workflows").output
    assert mine.read_text() == "mine" and mine.with_name("pull-request.yml").exists()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("dbt_project.yml", "name: shop\nprofile: \"{{ env_var('P') }}\"", "in plain text"),
        ("dbt_project.yml", "name: [", "dbt_project.yml is not valid YAML"),
        ("profiles.yml", "shop: [", "profiles.yml is not valid YAML"),
        ("profiles.before-lake.yml", "mine", "exists already"),
    ],
)
def test_a_refusal_writes_nothing(theirs, name, text, cause):
    theirs.write("profiles.yml", OLD_PROFILES)
    theirs.write(name, text)
    before = files(theirs)
    assert cause in theirs.lake("init", ".", ok=False).output
    assert files(theirs) == before
