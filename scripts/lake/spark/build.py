"""`lake build --spark`: a rehearsal that stages the large models, then a run that adopts them."""

from collections.abc import Callable
from functools import partial

from lake.ducklake import stages
from lake.ducklake.locks import writer_turn
from lake.incremental.run.selection import PlanFile
from lake.settings import Lake, Settings
from lake.spark.cluster import connect
from lake.sql.parsing import Relation


def build_on_spark(
    settings: Settings, lake: Lake, master: str, plan: PlanFile, dbt_build: Callable[..., bool]
) -> bool:
    staged: dict[Relation, Relation] = {}
    # Loads wait too, so that both runs read the same rows.
    with (
        connect(settings, lake, master) as cluster,
        stages.cleared_after(settings),
        writer_turn(settings, lake, "all"),
    ):
        from lake.dbt.hooks import running_as
        from lake.dbt.run import Run
        from lake.spark.first_pass import Rehearsal

        with running_as(partial(Rehearsal, cluster=cluster, staged=staged)):
            if not dbt_build("--quiet"):
                return False
        with running_as(partial(Run, plan=plan, staged=staged)):
            return dbt_build()
