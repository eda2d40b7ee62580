"""Times projects of plain SQL, with no `split_by`, beside the same models on the usual recipe."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import yaml

from harness import Baseline, FirstBuilds, Ours, Row, apart, in_page_cache, mean
from lake import connect
from lake.sql.quoting import ident, literal
from project_data import deliveries

_PROJECTS = Path(__file__).parent / "projects"
_LEAVES = {"wholesale": "daily_sales.sql", "retail": "dim_stores.sql", "web": "daily_funnel.sql"}


def compare(work: Path, cache: Path, name: str, rows: int) -> Iterator[Row]:
    """Every row has the same baseline, since the recipe does the same work whatever has changed."""
    history, *days, last_day, dimensions = map(in_page_cache, apart(deliveries, cache, name, rows))
    models = _PROJECTS / name
    first = FirstBuilds(lambda: _both(work, models, name), history)
    ours, usual, baseline = first.ours, first.usual, first.baseline
    yield f"{name}: first build", first.whole, baseline
    yield "- of which `lake load`", first.load, None
    yield f"{name}: next day", mean([ours.deliver(day) for day in days]), baseline
    yield f"{name}: nothing new", ours.deliver(days[-1]), baseline
    plain = ours.lake("load", last_day) + ours.dbt("build", "--target", "prod")
    yield f"{name}: next day, with plain `dbt build`", plain, baseline
    ours.lake("build", "--target", "prod")
    yield f"{name}: one row changes in each of two dimensions", ours.deliver(dimensions), baseline
    apart(_merge, usual, models, [*days, last_day, dimensions])
    usual.build()
    apart(_check, ours, usual, [file.stem for file in models.glob("marts/*.sql")])
    leaf = ours.folder / "models/marts" / _LEAVES[name]
    leaf.write_text(f"select *, 1 as edited from (\n{leaf.read_text()})\n")
    yield f"{name}: first edit of a leaf model in a new sandbox", ours.lake("build"), None


def many_models(work: Path, cache: Path, count: int) -> Iterator[Row]:
    """Copies of the web project's marts, on little data, so that the time is all overhead."""
    history, day, *_ = apart(deliveries, cache, "web", 20_000)
    models = shutil.copytree(_PROJECTS / "web", work / "models")
    marts = list((models / "marts").iterdir())
    names = "|".join(file.stem for file in marts)
    for copy in range(1, count // (len(marts) - 1)):
        for file in marts:
            text = re.sub(
                rf"\b({names})\b(?=')|(?<=name: )({names})$",
                rf"\g<0>_{copy}",
                file.read_text(),
                flags=re.M,
            )
            file.with_stem(f"{file.stem}_{copy}").write_text(text)
    ours, usual = _both(work, models, "web")
    baseline = usual.deliver(history)
    yield f"{count} small models: first build", ours.deliver(history), baseline
    yield f"{count} small models: next day", ours.deliver(day), baseline
    yield f"{count} small models: nothing new", ours.deliver(day), baseline


def _both(work: Path, models: Path, source: str) -> tuple[Ours, Baseline]:
    return Ours(work / "ours", models), Baseline(work / "baseline", models, f"landing_{source}")


def _merge(usual: Baseline, models: Path, folders: list[Path]) -> None:
    """Gives the baseline the later deliveries, untimed, so that its marts can check ours."""
    [source] = yaml.safe_load((models / "staging/_sources.yml").read_text())["sources"]
    keys = {table["name"]: table["config"]["meta"]["landing"]["key"] for table in source["tables"]}
    with usual.connect() as con:
        for file in (file for folder in folders for file in folder.iterdir()):
            name = file.stem.rpartition("_")[0]
            table, rows = f"lake.{source['schema']}.{name}", f"read_csv({literal(file)})"
            same = " and ".join(f"old.{key} = new.{key}" for key in keys[name])
            con.execute(f"delete from {table} as old using {rows} as new where {same}")
            con.execute(f"insert into {table} by name from {rows}")


def _check(ours: Ours, usual: Baseline, marts: list[str]) -> None:
    with connect(project=ours.folder) as mine, usual.connect() as theirs:
        for name in marts:
            found = mine.sql(f"from marts.{name}")
            typed = [
                f"{ident(n)}::{kind}" for n, kind in zip(found.columns, found.types, strict=True)
            ]
            checksum = f"select count(*), sum(hash({', '.join(typed)})) from "
            sums = (
                mine.execute(f"{checksum} marts.{name}"),
                theirs.execute(f"{checksum} lake.{name}"),
            )
            if sums[0].fetchall() != sums[1].fetchall():
                raise SystemExit(f"{name} differs from the baseline's.")
    print(f"All {len(marts)} marts equal the baseline's.", flush=True)
