"""Runs the steps of the shipped workflows, as the members whose secrets they would get."""

import os
import re
import shlex
import subprocess

import pytest
import yaml
from crew import age, change, sales

from lake.loading import load
from lake.team.sandboxes import sandboxes
from support import REPOSITORY

GITHUB = {"github.actor": "ann", "github.event.number": "7", "github.run_id": "99"}
WORKFLOWS = {
    name: yaml.safe_load((REPOSITORY / f".github/workflows/{name}.yml").read_text())
    for name in ("pull-request", "deploy", "maintain")
}


class Runner:
    def __init__(self, crew):
        self.members = {"production": crew.add("bot", "deployer"), "ci": crew.add("pr", "ci")}
        self.settings = {}
        for environment, member in self.members.items():
            self.settings[environment] = {**member.settings.env, "PGSSLMODE": "disable"}
            (member.root / ".env").unlink()

    def run(self, name):
        """Whether every step passed, and the job summary."""
        passed, summary = True, ""
        for job in WORKFLOWS[name]["jobs"].values():
            member = self.members[job["environment"]]
            env = {
                name: re.sub(
                    r"\$\{\{ (\S+).*?\}\}", lambda m, job=job: self._value(m[1], job), text
                )
                for name, text in (WORKFLOWS[name]["env"] | job["env"]).items()
            }
            for step in job["steps"]:
                if (
                    "run" in step
                    and step["name"] != "Install"
                    and (passed or step.get("if") == "always()")
                ):
                    command, _, redirect = step["run"].partition(" >> ")
                    done = member.start(*shlex.split(command), env=env).wait(ok=None)
                    print(done.output)
                    passed &= done.code == 0
                    summary += done.stdout if redirect == '"$GITHUB_STEP_SUMMARY"' else ""
        return passed, summary

    def _value(self, name, job):
        return GITHUB.get(name) or self.settings[job["environment"]].get(name.partition(".")[2], "")


def test_a_change_goes_from_pull_request_to_prod(crew, capsys):
    runner, admin, eve = Runner(crew), crew.admin, crew.add("eve", "analyst")
    load(admin.settings, [sales(admin, 1)])
    assert runner.run("deploy") == (True, "")
    assert eve.value("from marts.fct_total") == 60
    deployed = eve.snapshot()

    def edit(sql):
        for member in runner.members.values():
            member.write("models/marts/fct_sales.sql", sql + " from {{ ref('stg_sales') }}")

    assert runner.run("pull-request")[0]
    edit("select 1 as id, amount")  # The key repeats.
    assert runner.run("pull-request") == (False, "")
    edit("select id, amount * 1001 as amount")
    capsys.readouterr()
    passed, summary = runner.run("pull-request")
    assert passed
    assert set(re.findall(r"model ci_7_99\.(\w+)", capsys.readouterr().out)) == {
        "fct_sales",
        "fct_total",
    }
    assert set(re.findall(r"(?:fct|dim|stg)\\?_\w+", summary.replace("\\", ""))) == {
        "fct_sales",
        "fct_total",
    }
    assert "10010" not in summary
    assert (sandboxes(admin.settings), eve.snapshot()) == ([], deployed)

    assert runner.run("deploy")[0]
    assert eve.value("from marts.fct_total") == 60060
    assert eve.value("select author from snapshots() order by snapshot_id desc limit 1") == "ann"

    pr = runner.members["ci"]
    pr.env = runner.settings["ci"] | {"LAKE_CI_ID": "left"}
    change(pr, "create table t as select 1", "ci")
    pr.env = {}
    age(admin, "ci_left")
    assert runner.run("maintain")[0]
    assert sandboxes(admin.settings) == []


@pytest.mark.parametrize(
    ("is_clone", "package", "installed"),
    [(True, "", "."), (False, "vendor/our lake.whl", "vendor/our lake.whl"), (False, "", None)],
)
def test_the_install_step_serves_a_clone_and_a_new_project(project, is_clone, package, installed):
    [script] = {
        step["run"]
        for workflow in WORKFLOWS.values()
        for job in workflow["jobs"].values()
        for step in job["steps"]
        if step.get("name") == "Install"
    }
    if is_clone:
        project.write("scripts/lake/__init__.py", "")
    done = subprocess.run(
        ["bash", "-ec", f'pip() {{ test -f "$3"; printf %s "$4"; }}\n{script}'],
        cwd=project.root,
        env=os.environ | {"DATALAKE_PACKAGE": package},
        capture_output=True,
        text=True,
    )
    if installed:
        assert (done.returncode, done.stdout) == (0, installed)
    else:
        assert (done.returncode, "Set this repository variable" in done.stderr) == (1, True)
