import json

import pytest
from crew import age, change, sales, source

from lake.ducklake import storage
from lake.errors import LakeError, NoLakeError
from lake.loading import load
from lake.team import sandboxes

TABLE = "create table sandbox.main.t as select 1 as i"


def names(project):
    return [each.name for each in sandboxes.sandboxes(project.settings)]


def test_sandboxes_are_listed_and_dropped_and_only_old_ci_ones_are_stale(any_catalog):
    project = any_catalog
    change(project, "create table datalake.t as select 1 as i")
    change(project, TABLE, "dev")
    for project.env["LAKE_CI_ID"] in ("1", "12"):
        change(project, TABLE, "ci")
    age(project, "ci_1")
    age(project, "dev_tester")
    listed = json.loads(project.lake("sandbox", "list", "--format", "json").stdout)
    assert [(each["name"], each["last_used"] < "1971", each["files"]) for each in listed] == [
        ("ci_1", True, 2),
        ("ci_12", False, 2),
        ("dev_tester", True, 2),
    ]
    assert project.lake("sandbox", "drop", "--stale", 3, "--dry-run").stdout == "Would drop ci_1.\n"
    assert project.lake("sandbox", "drop", "--stale", 3).stdout == "Dropped ci_1.\n"
    assert [sandboxes.drop(project.settings, "dev_tester") for _ in range(2)] == [True, False]
    assert names(project) == ["ci_12"]
    assert project.value("select i from t") == project.value("from sandbox.main.t", "ci") == 1
    with pytest.raises(NoLakeError):
        project.rows("select 1", "dev")
    change(project, TABLE, "dev")


@pytest.mark.parametrize("name", ["prod", "../prod", "ci_1/../../prod", "dev_", "ci_*", ""])
def test_only_a_sandbox_can_be_dropped(project, name):
    with pytest.raises(LakeError, match="not a sandbox"):
        sandboxes.drop(project.settings, name)


def test_a_drop_clears_files_whose_catalog_is_lost_but_not_the_users_own(project):
    change(project, "create table datalake.t as select 1 as i")
    change(project, TABLE, "dev")
    lake = project.settings.lake_for("dev")
    lake.catalog_file.unlink()
    notes = project.write(f"{lake.data_path}notes.parquet", "mine")
    inner = project.write(f"{lake.data_path}other/_lake.json", "{}")
    with pytest.raises(LakeError, match="another lake"):
        sandboxes.drop(project.settings, lake.name)
    inner.unlink()
    assert sandboxes.drop(project.settings, lake.name)
    assert [file.name for file in storage.list_files(project.settings, lake.data_path)] == [
        notes.name
    ]
    change(project, TABLE, "dev")


def test_members_drop_only_what_they_may_write(crew):
    bot, ann, bob, pr = map(
        crew.add, ("bot", "ann", "bob", "pr"), ("deployer", *["developer"] * 2, "ci")
    )
    change(bot, "create table datalake.t as select 1 as i")
    for member, target in ((ann, "dev"), (bob, "dev"), (pr, "ci")):
        change(member, TABLE, target)
    for member, name in ((ann, "dev_bob"), (ann, "ci_local"), (pr, "dev_ann")):
        with pytest.raises(LakeError, match="may not write"):
            sandboxes.drop(member.settings, name)
    assert names(ann) == ["ci_local", "dev_ann", "dev_bob"]
    for member, name in ((ann, "dev_ann"), (pr, "ci_local"), (crew.admin, "dev_bob")):
        assert sandboxes.drop(member.settings, name)
    assert names(crew.admin) == []
    change(bob, TABLE, "dev")


def test_a_developer_lands_and_models_a_new_source_without_prod(crew):
    bot, ann = crew.add("bot", "deployer"), crew.add("ann", "developer")
    load(bot.settings, [sales(bot, 1)])
    before = bot.snapshot()
    ann.write("models/staging/_bank.yml", source("bank", "refunds"))
    ann.write(
        "models/marts/fct_net.sql",
        "select (from {{ ref('fct_total') }}) - sum(amount) as net "
        "from {{ source('bank', 'refunds') }}",
    )
    ann.lake("load", "--target", "dev", ann.write("refunds.csv", "id,amount\n1,5\n"))
    ann.lake("build")
    assert ann.value("from sandbox.dev_ann.fct_net", "dev") == 55
    assert bot.snapshot() == before
