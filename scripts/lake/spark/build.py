"""`lake build --spark`: one run that fills the large tables, then one that publishes them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from lake.dbt.request import Request
from lake.ducklake import stages
from lake.ducklake.locks import writer_turn
from lake.settings import Lake, Settings
from lake.spark.cluster import connect
from lake.sql.parsing import Relation


def build_on_spark(
    settings: Settings, lake: Lake, master: str, request: Request, dbt_build: Callable[..., bool]
) -> bool:
    """`dbt_build` takes a request, and any more flags for dbt."""
    staged: dict[Relation, Relation] = {}
    # Loads wait too, so that both runs read the same rows.
    with (
        connect(settings, lake, master) as cluster,
        stages.cleared_after(settings),
        writer_turn(settings, lake, "all"),
    ):
        from lake.spark.first_pass import FirstPass, SecondPass

        first = Request(new_run=partial(FirstPass, cluster=cluster, staged=staged))
        second = replace(request, new_run=partial(SecondPass, staged=staged))
        return dbt_build(first, "--quiet") and dbt_build(second)
