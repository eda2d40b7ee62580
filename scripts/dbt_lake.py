"""dbt imports every top-level module named `dbt_*` as a plugin. This one starts `lake.dbt`."""

from dbt.plugins import dbtPlugin


class LakePlugin(dbtPlugin):
    def initialize(self) -> None:
        from lake.dbt import hooks

        hooks.install()


plugins = [LakePlugin]
