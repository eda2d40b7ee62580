"""`make bench`: times `lake` beside the usual recipe, for docs/performance.md."""

import os
import platform
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

import chart
import plain_projects
import shapes
from harness import Baseline, Cost, FirstBuilds, Ours, Row, generated, mean, median, size_gb, timed
from lake import connect

DAYS = 5
_QUERIES = {
    "one day's sales": """
        select store_id, sum(subtotal) from marts.fct_orders
        where order_date = '2021-12-01' group by all""",
    "one customer's orders": "from marts.fct_orders where customer_id = '{customer}'",
    "a year by store": """
        select store_id, count(*), sum(subtotal) from marts.fct_orders
        where order_date between '2022-01-01' and '2022-12-31' group by all""",
}


@dataclass
class Bench:
    work: Path
    cache: Path
    orders: int
    notes: list[str] = field(default_factory=list)

    def history(self, orders: int) -> Path:
        return generated(self.cache, "--orders", orders)

    def days(self, orders: int, count: int) -> list[Path]:
        return [generated(self.cache, "--orders", orders, "--day", n + 1) for n in range(count)]

    def project(self, **env: str) -> Ours:
        return Ours(Path(tempfile.mkdtemp(dir=self.work)), None, **env)

    def baseline(self) -> Baseline:
        return Baseline(Path(tempfile.mkdtemp(dir=self.work), "baseline"))


def _daily(ours: Ours, history: Path, days: list[Path]) -> Cost:
    """Like a nightly job, each load is given every file so far."""
    return mean([ours.deliver(history, *days[: n + 1]) for n in range(len(days))])


def headline(bench: Bench) -> Iterator[Row]:
    history, (*days, last) = bench.history(bench.orders), bench.days(bench.orders, DAYS + 1)
    first = FirstBuilds(lambda: (bench.project(), bench.baseline()), history)
    ours, usual = first.ours, first.usual
    yield "first build", first.whole, first.baseline
    yield "- of which `lake load`", first.load, None
    bench.notes.append(
        f"Parquet after the first build: {size_gb(ours.folder):.2f} GB; "
        f"the baseline's, {size_gb(usual.folder):.2f} GB."
    )
    # The recipe cannot take a correction as a new file, so it reloads the history alone.
    again = usual.deliver(history)
    yield "next day", _daily(ours, history, days), again
    yield "nothing new", ours.deliver(history, *days), again

    plain = ours.lake("load", last) + ours.dbt("build", "--target", "prod")
    yield "next day, with plain `dbt build`", plain, None
    yield "dev build, `lake build`", ours.lake("build"), None
    yield "dev build of one model", ours.dbt("run", "--select", "dim_customers"), None
    with connect(project=ours.folder) as con:
        [(customer,)] = con.execute("select max(customer_id) from marts.dim_customers").fetchall()
        for name, query in _QUERIES.items():
            query = query.format(customer=customer)
            yield f"{name}, `lake sql`", median(ours.lake("sql", query) for _ in range(3)), None
            yield f"{name}, `lake.connect()`", shapes.query_cost(con, query), None


def _unsplit(ours: Ours) -> Ours:
    for file in ours.folder.glob("models/**/*.yml"):
        file.write_text(re.sub(r"meta: \{split_by: \w+\}", "meta: {}", file.read_text()))
    return ours


def unsplit(bench: Bench) -> Iterator[Row]:
    history, (*days, last) = bench.history(bench.orders), bench.days(bench.orders, 3)
    first = FirstBuilds(lambda: (_unsplit(bench.project()), bench.baseline()), history)
    ours, usual = first.ours, first.baseline
    yield "the example with no `split_by`: first build", first.whole, usual
    yield "the example with no `split_by`: next day", _daily(ours, history, days), usual
    ours.lake("load", last)
    ours.lake("build", "--target", "prod", "--verify")


def wholesale(bench: Bench) -> Iterator[Row]:
    return plain_projects.compare(bench.work, bench.cache, "wholesale", bench.orders * 18 // 10)


def retail(bench: Bench) -> Iterator[Row]:
    return plain_projects.compare(bench.work, bench.cache, "retail", bench.orders * 18 // 10)


def web(bench: Bench) -> Iterator[Row]:
    return plain_projects.compare(bench.work, bench.cache, "web", bench.orders)


def many(bench: Bench) -> Iterator[Row]:
    return plain_projects.many_models(bench.work, bench.cache, 300)


def tenth(bench: Bench) -> Iterator[Row]:
    orders = bench.orders // 10
    history, ours, usual = bench.history(orders), bench.project(), bench.baseline()
    yield "first build, a tenth of the history", ours.deliver(history), usual.deliver(history)
    yield "next day, a tenth of the history", _daily(ours, history, bench.days(orders, DAYS)), None


def year(bench: Bench) -> Iterator[Row]:
    files = generated(bench.cache, "--years", 1)
    pairs = [(bench.project().deliver(files), bench.baseline().deliver(files)) for _ in range(3)]
    yield "first build, one jafgen year", median(a for a, _ in pairs), median(b for _, b in pairs)


def start(bench: Bench) -> Iterator[Row]:
    ours = bench.project()
    ours.lake("load", generated(bench.cache, "--years", 1))
    yield "`lake --help`", median(ours.lake("--help") for _ in range(5)), None
    yield '`lake sql "select 1"`', median(ours.lake("sql", "select 1") for _ in range(5)), None
    script = "import lake; lake.connect().execute('select 1')"
    yield (
        "`lake.connect()`",
        median(timed(ours.folder, "python", "-c", script) for _ in range(5)),
        None,
    )


def limited(bench: Bench) -> Iterator[Row]:
    ours = bench.project(LAKE_MEMORY_LIMIT="1GB")
    yield "first build, `LAKE_MEMORY_LIMIT=1GB`", ours.deliver(bench.history(bench.orders)), None


def ageing(bench: Bench) -> Iterator[Row]:
    orders, ours = bench.orders // 10, bench.project()
    ours.deliver(bench.history(orders))
    *days, last = bench.days(orders, 201)
    costs = [ours.deliver(day) for day in days]
    # Means, so that the days on which a build merges small files count too.
    yield "mean of days 1 to 10, a tenth of the history", mean(costs[:10]), None
    yield "mean of days 181 to 200, never maintained", mean(costs[-20:]), None
    yield "the slowest of those", max(costs[-20:], key=lambda cost: cost.seconds), None
    yield "`lake maintain` after them", ours.lake("maintain"), None
    yield "day 201", ours.deliver(last), None


def files(bench: Bench) -> Iterator[Row]:
    for name, write in shapes.SHAPES.items():
        ours = bench.project()
        folder = write(ours.folder / "in")
        yield f"`lake add-source`, {name}", ours.lake("add-source", "s", folder), None
        yield f"`lake load`, {name}", ours.lake("load", folder), None
    ours = bench.project()
    sources = ours.folder / "models/staging/_sources.yml"
    sources.write_text(sources.read_text().replace("mode: merge, key: [id]", "mode: append"))
    orders = bench.orders // 10
    yield "`append` load, a tenth of the history", ours.lake("load", bench.history(orders)), None
    days = (ours.lake("load", day) for day in bench.days(orders, DAYS))
    yield "`append` load, next day", median(days), None


CASES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    case.__name__: case
    for case in (
        *(headline, unsplit, wholesale, retail, web, many),
        *(tenth, year, start, limited, ageing, files),
    )
}


def _line(name: str, ours: Cost, usual: Cost | None) -> str:
    cells = [name, f"{ours.seconds:.2f}", f"{ours.peak_gb:.2f}" if ours.peak_gb else "", "", "", ""]
    if usual:
        ratio = usual.seconds / ours.seconds
        cells[3:] = f"{usual.seconds:.1f}", f"{usual.peak_gb:.2f}", f"{ratio:.2f}x"
    return f"| {' | '.join(cells)} |"


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--orders", default=10_000_000, show_default=True, help="Scales every project.")
@click.option("--folder", type=Path, default=Path(".lake/bench"), help="Keeps generated files.")
@click.option("--chart", "picture", type=Path, help="Also draw the headline cases in this file.")
def main(cases: tuple[str, ...], orders: int, folder: Path, picture: Path | None) -> None:
    """Runs the CASES, or all of them."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    click.echo(f"{orders:,} orders, {os.cpu_count()} {platform.machine()} cores\n")
    click.echo("| case | seconds | peak GB | baseline seconds | baseline GB | speed |")
    click.echo("| --- | --: | --: | --: | --: | --: |")
    rows, notes = [], []
    for name in cases or CASES:
        with tempfile.TemporaryDirectory(dir=folder) as work:
            bench = Bench(Path(work), folder, orders)
            for row in CASES[name](bench):
                click.echo(_line(*row))
                rows.append(row)
            notes += bench.notes
    click.echo("\n".join(["", *notes]))
    if picture:
        chart.draw(picture, {name: (a.seconds, b.seconds) for name, a, b in rows[:4] if b}, orders)


if __name__ == "__main__":
    main()
