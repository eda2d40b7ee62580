"""How a Spark task's share falls as the parts grow in number, for docs/scaling.md."""

import re
import tempfile
from pathlib import Path

import click

from dev.local_servers import Postgres
from harness import Ours, generated

_BUILT = re.compile(r"built (fct_order\w+): .* (\d+) parts.* read (\S+) rows \((\S+) MB.* (\S+) MB")


@click.command()
@click.argument("parts", nargs=-1, type=int, required=True)
@click.option("--orders", default=4_000_000, show_default=True)
@click.option("--folder", type=Path, default=Path(".lake/bench"), help="Keeps generated files.")
def main(parts: tuple[int, ...], orders: int, folder: Path) -> None:
    """Builds the shop on two executors, once for each number of PARTS."""
    history = generated(folder.resolve(), "--orders", orders)
    with Postgres() as server, tempfile.TemporaryDirectory(dir=folder.resolve()) as work:
        ours = Ours(Path(work), None, **server.new_database(), LAKE_ENCRYPTED="true")
        ours.lake("load", history)
        click.echo("| model | parts | rows read | MB read | peak MB | driver's peak MB | seconds |")
        click.echo("| --- | --: | --: | --: | --: | --: | --: |")
        for count in parts:
            # A new process for each task, so that its peak is its own.
            options = f"spark.default.parallelism={count}", "spark.python.worker.reuse=false"
            submit = f"--conf {' --conf '.join(options)} pyspark-shell"
            flags = ("--target", "prod", "--full-refresh", "--spark", "local-cluster[2,1,1024]")
            ours.env["PYSPARK_SUBMIT_ARGS"] = submit
            cost = ours.lake("build", *flags)
            for cells in _BUILT.findall(cost.output):
                whole = f"{cost.peak_gb * 1000:,.0f} | {cost.seconds:.0f}"
                click.echo(f"| {' | '.join(cells)} | {whole} |")


if __name__ == "__main__":
    main()
