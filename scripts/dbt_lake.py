"""dbt imports every top-level module named `dbt_*` as a plugin. This one starts `lake.dbt`.

For a project whose profile is not a lake's, it imports nothing of ours and changes nothing.
"""

import sys

import click
from dbt.plugins import dbtPlugin


class LakePlugin(dbtPlugin):
    def initialize(self) -> None:
        """dbt calls this once it has read the profile, and before it parses the project."""
        context = click.get_current_context(silent=True)
        profile = context.obj.get("profile") if context and isinstance(context.obj, dict) else None
        if context is None or profile is None:
            return
        plugins = getattr(profile.credentials, "plugins", None) or []
        if any(each.module == "lake.dbt.plugin" for each in plugins):
            from lake.dbt.command import take_over

            context.with_resource(take_over(context))
        elif ours := sys.modules.get("lake.dbt.command"):  # `lake build` may have started dbt.
            ours.refuse_if_requested(profile)


plugins = [LakePlugin]
