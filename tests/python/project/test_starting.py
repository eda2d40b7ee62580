"""`lake init`, `lake generate`, and the command line as a whole."""

import re
import subprocess
import sys

import click
import duckdb
import pytest

from lake.cli import main
from support import REPOSITORY


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*.csv")}


def commands(group=main, prefix="lake"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_each_command_and_option_is_documented(name, command):
    assert re.search("Examples?:", command.help)
    page = (REPOSITORY / "docs/commands.md").read_text()
    [row] = re.findall(rf"^\| `{name}[ `].*", page, re.MULTILINE)
    options = [each.opts[0] for each in command.params if isinstance(each, click.Option)]
    assert [option for option in options if option not in row] == []


def test_help_lists_every_command_with_its_whole_summary(project):
    listed = " ".join(project.lake("--help").stdout.split())
    for name, command in main.commands.items():
        summary = command.get_short_help_str(1000)
        assert f" {name} {summary}" in listed and summary.endswith(".")


def test_make_says_which_python_to_install():
    def find(*programs):
        script = REPOSITORY / "scripts/find_python.sh"
        return subprocess.run(["sh", script, *programs], capture_output=True, text=True)

    assert find("no-such-python", "false", sys.executable).stdout.strip() == sys.executable
    refusal = find("no-such-python", "false")
    assert refusal.returncode == 1 and "Python 3.11, 3.12 or 3.13" in refusal.stderr


def test_links_in_the_docs_lead_somewhere():
    for page in (*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")):
        prose = re.sub("`[^`\n]+`", "", page.read_text())
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles
                ]
                assert heading in anchors, (page.name, file, heading)


def test_the_command_line_starts_without_heavy_imports():
    script = "import sys, lake.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "lake.cli.build" in loaded
    assert not {"dbt", "duckdb", "pandas", "pyspark", "boto3"} & set(loaded)


def test_init_overwrites_nothing(project):
    mine = project.write("new/profiles.yml", "mine")
    assert "exists already" in project.lake("init", "new", ok=False).output
    assert [*mine.parent.iterdir()] == [mine] and mine.read_text() == "mine"


def test_an_empty_project_has_no_example(project):
    project.lake("init", "new", "--empty")
    assert [file for file in project.root.glob("new/models/**/*") if file.is_file()] == []
    assert "no jaffle shop" in project.lake("demo", folder="new", ok=False).output


def test_the_demo_leaves_real_data_alone(shop):
    before = shop.snapshot()
    assert "holds your own files" in shop.lake("demo", ok=False).output
    assert shop.snapshot() == before


def test_generated_orders_are_seeded_and_consistent(project):
    for folder, seed in {"a": 1, "b": 1, "c": 2}.items():
        project.lake("generate", folder, "--orders", 5000, "--seed", seed)
    a, b, c = (contents(project.root / folder) for folder in "abc")
    assert len(a) == 7 and a == b and a["raw_orders.csv"] != c["raw_orders.csv"]

    with duckdb.connect(config={"file_search_path": str(project.root / "a")}) as con:
        assert con.execute("""
            select count(distinct id), bool_and(subtotal = coalesce(priced, 0))
            from 'raw_orders.csv' left join (
                select order_id as id, sum(price) as priced
                from 'raw_items.csv' join 'raw_products.csv' using (sku) group by all
            ) using (id)
        """).fetchall() == [(5000, True)]


def test_generate_keeps_files_that_it_did_not_write(project):
    mine = project.write("data/raw_orders.csv", "mine")
    assert "Choose another folder" in project.lake("generate", "data", ok=False).output
    assert mine.read_text() == "mine"
