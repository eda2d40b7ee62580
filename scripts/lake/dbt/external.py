"""An `external` model is built as a table, and its file is written once prod has that table.

Written during the run, the file would show readers untested rows, or a developer's.
"""

import logging
from collections.abc import Iterable
from typing import Any

from dbt.adapters.factory import get_adapter
from dbt.clients.jinja import get_rendered
from dbt.context.providers import generate_runtime_model_context
from dbt_common.exceptions import DbtRuntimeError

from lake.errors import LakeError

# It calls the macros with which dbt-duckdb itself writes the file, and renders the file's name.
_EXPORT = """
{%- set location = render(config.get('location', default=external_location(this, config))) -%}
{%- set options = render_write_options(config) -%}
{%- do write_to_file(this, location, adapter.external_write_options(location, options)) -%}
{%- set glue = config.get('glue_register') and 'glue|' ~ config.get('glue_database', 'default') -%}
{%- set plugin = glue or config.get('plugin') -%}
{%- if plugin -%}
    {%- do store_relation(plugin, this, location, external_read_format(config, options), config) -%}
{%- endif -%}
{{- location -}}
"""

log = logging.getLogger(__name__)


def as_tables(manifest: Any) -> list[Any]:
    """Turns the external models into tables, and returns them."""
    models = [node for node in manifest.nodes.values() if node.config.materialized == "external"]
    for model in models:
        model.config.materialized = "table"
        manifest.flat_graph["nodes"][model.unique_id]["config"]["materialized"] = "table"
    return models


def write_files(task: Any, models: Iterable[Any]) -> None:
    for model in models:
        try:
            with get_adapter(task.config).connection_named(model.unique_id):
                context = generate_runtime_model_context(model, task.config, task.manifest)
                log.info(f"Wrote {model.name} to {get_rendered(_EXPORT, context, model).strip()}.")
        except DbtRuntimeError as error:
            raise LakeError(
                f"Prod has the table {model.name}, but its file could not be written: {error.msg}\n"
                "Build again once that is fixed."
            ) from None
