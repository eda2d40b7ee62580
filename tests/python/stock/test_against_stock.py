"""After any edit and any delivery, the tables and test verdicts are those of stock dbt-duckdb."""

import json
import os
import re
import shutil
from collections import Counter

import duckdb
import pytest
from random_project import RandomProject

from lake.ducklake.connection import open_lakes
from support import Project

FIRST_SEED = int(os.environ.get("PROPERTY_FIRST_SEED", "0"))
SEEDS = int(os.environ.get("PROPERTY_SEEDS", "1"))
ROUNDS = int(os.environ.get("PROPERTY_ROUNDS", "5"))
WITH_HISTORY = {"appended", "merged", "versions"}


def tables_in(con, database):
    """By name, the rows of each model, seed and snapshot."""
    names = con.execute(f"""
        select table_schema, table_name from information_schema.tables
        where table_catalog = '{database}'
            and not regexp_matches(table_schema, '^_lake|^landing_|dbt_test__audit')
    """).fetchall()
    # A snapshot's own columns hold the time of the run.
    columns = {"versions": "id, g, n, dbt_valid_to is null"}
    return {
        name: Counter(
            con.sql(f"select {columns.get(name, '*')} from {database}.{schema}.{name}").fetchall()
        )
        for schema, name in names
    }


class Stock:
    """Builds the same files with plain dbt-duckdb, which makes every table and view afresh."""

    def __init__(self, project, folder):
        self.project, self.folder = project, folder
        self.file, self.kept = folder / "stock.duckdb", folder / "kept.duckdb"
        output = {"type": "duckdb", "path": str(self.file)}
        project.write(folder / "profiles.yml", {"drawn": {"outputs": {"default": output}}})
        duckdb.connect(self.kept).close()

    def build(self):
        """Starts from the last build that was kept, as prod starts from its last release."""
        shutil.copy(self.kept, self.file)
        events = self.project.rows("select id, g, n from landing_feed.events")
        with duckdb.connect(self.file) as con:
            con.execute("create schema if not exists landing_feed")
            con.execute("create or replace table landing_feed.events (id bigint, g text, n bigint)")
            con.executemany("insert into landing_feed.events values (?, ?, ?)", events)
        options = ("--profiles-dir", "--target-path", "--log-path")
        run = self.project.dbt("build", *(f"{name}={self.folder}" for name in options), ok=None)
        results = json.loads((self.folder / "run_results.json").read_text())["results"]
        self.statuses = {each["unique_id"].split(".")[2]: each["status"] for each in results}
        assert "error" not in self.statuses.values(), run.output
        self.passed = run.code == 0
        with duckdb.connect(self.file, read_only=True) as con:
            tables = tables_in(con, "stock").items()
        self.tables = {name: rows for name, rows in tables if self.statuses.get(name) == "success"}

    def keep(self):
        shutil.copy(self.file, self.kept)

    def tests(self, status):
        return {name for name, each in self.statuses.items() if each == status}


class Trial:
    def __init__(self, folder, seed):
        self.drawn = RandomProject(seed)
        self.random = self.drawn.random
        self.project = Project(folder / "project", {"HOME": str(folder)})
        self.stock = Stock(self.project, folder / "stock")
        self.written = {}
        self.story = []  # for the message of a failure
        self.save()
        (self.project.root / "dbt_packages").mkdir()  # `dbt deps` links a local package.
        (self.project.root / "dbt_packages/helpers").symlink_to(folder / "helpers")
        self.project.lake("init", ".")
        self.deliver(25)

    def save(self):
        files = {
            name: content if isinstance(content, str) else json.dumps(content)
            for name, content in self.drawn.files().items()
        }
        for name in self.written.keys() - files.keys():
            (self.project.root / name).unlink()
        for name, text in files.items() - self.written.items():
            self.project.write(name, text)
        self.written = files
        self.project.env |= self.drawn.env

    def deliver(self, count):
        self.story.append("delivery")
        file = self.project.write(f"../events_{len(self.story)}.csv", self.drawn.delivery(count))
        self.project.lake("load", file)
        self.prod_has_every_row = False

    def change_something(self):
        for name in self.stock.tests("fail"):
            if name in self.drawn.tests and self.random.random() < 0.8:
                self.drawn.excuse(name)
                self.story.append(f"excuse {name}")
        edits, deliveries = self.random.choice([(1, 0), (1, 0), (2, 0), (0, 1), (0, 1), (1, 1)])
        self.story += [self.drawn.edit() for _ in range(edits)]
        self.save()
        if deliveries:
            self.deliver(3)

    def tables(self, target):
        with open_lakes(self.project.settings, target) as con:
            return tables_in(con, "datalake" if target == "prod" else "sandbox")

    def build(self, program, target, *flags):
        """Runs our build, and returns the tests that it reported, by verdict."""
        self.story.append(" ".join([program, "build", target, *flags]))
        run = self.project.start(program, "build", "--target", target, *flags).wait(ok=None)
        self.context = "\n".join([*self.story, run.output])
        assert (run.code == 0) == self.stock.passed, self.context
        return {
            status: set(re.findall(rf"\b{status.upper()}\b.*?\b(check_\d+)", run.output))
            for status in ("fail", "warn")
        }

    def assert_same_verdicts(self, found):
        assert found == {status: self.stock.tests(status) for status in found}, self.context

    def assert_same_tables(self, found, apart_from=()):
        for name, rows in self.stock.tables.items():
            assert name in apart_from or found.get(name) == rows, f"{name}\n{self.context}"

    def compare_prod(self, program):
        before = self.tables("prod")
        self.assert_same_verdicts(self.build(program, "prod"))
        if not self.stock.passed:
            assert self.tables("prod") == before, self.context
            return
        self.assert_same_tables(found := self.tables("prod"))
        assert found.keys() == self.stock.tables.keys(), self.context
        self.stock.keep()
        self.prod_has_every_row = True

    def compare_dev(self, program):
        self.assert_same_verdicts(self.build(program, "dev"))
        self.assert_same_tables(self.tables("dev"), apart_from=WITH_HISTORY)

    def compare_slim(self):
        """What it leaves out must be right in prod. It need not repeat prod's warnings."""
        self.project.env["LAKE_CI_ID"] = str(len(self.story))
        found = self.build("lake", "ci", "--slim")
        assert found["fail"] == self.stock.tests("fail"), self.context
        assert found["warn"] <= self.stock.tests("warn"), self.context
        self.assert_same_tables(self.tables("prod") | self.tables("ci"), apart_from=WITH_HISTORY)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_tables_and_verdicts_equal_those_of_stock_dbt(tmp_path, seed):
    trial = Trial(tmp_path, seed)
    for number in range(ROUNDS):
        if number:
            trial.change_something()
        trial.stock.build()
        programs = trial.random.choices(["lake", "dbt"], [2, 1], k=2)
        if trial.prod_has_every_row and trial.random.random() < 0.5:
            trial.compare_slim()
        elif trial.random.random() < 0.5:
            trial.compare_dev(programs[0])
        trial.compare_prod(programs[1])
