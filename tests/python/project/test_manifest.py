"""The rules that every model of the project follows."""

import json

import pytest

from lake.ducklake.connection import open_lakes
from lake.records.run_records import saved_manifest

LAYERS = {
    "staging": (("stg_",), "view", "#9c5a1e", set()),
    "intermediate": (("int_",), "view", "#6b7780", {"staging", "intermediate"}),
    "marts": (("dim_", "fct_"), "table", "#a67c00", {"staging", "intermediate", "marts"}),
}


@pytest.fixture(scope="module")
def manifest(built_shop):
    with open_lakes(built_shop.settings) as con:
        return json.loads(saved_manifest(con, built_shop.settings.prod))


@pytest.fixture(scope="module")
def models(manifest):
    found = [node for node in manifest["nodes"].values() if node["resource_type"] == "model"]
    assert {layer(model) for model in found} == LAYERS.keys()
    return found


def layer(model):
    return model["fqn"][1]


def test_each_layer_has_its_names_form_and_colour(models):
    for model in models:
        prefixes, materialized, colour, _ = LAYERS[layer(model)]
        assert model["name"].startswith(prefixes)
        assert (model["schema"], model["config"]["materialized"]) == (layer(model), materialized)
        assert model["config"]["docs"]["node_color"] == colour
        assert model["patch_path"].endswith(model["original_file_path"].replace(".sql", ".yml"))


def test_only_staging_reads_sources_one_each_and_layers_run_one_way(manifest, models):
    read = []
    for model in models:
        parents = model["depends_on"]["nodes"]
        sources = [parent for parent in parents if parent.startswith("source.")]
        assert len(sources) == (layer(model) == "staging"), model["name"]
        above = {layer(manifest["nodes"][each]) for each in parents if each.startswith("model.")}
        assert above <= LAYERS[layer(model)][3], model["name"]
        read += sources
    assert sorted(read) == sorted(manifest["sources"])


def test_staging_keeps_every_row(built_shop, manifest, models):
    for model in (each for each in models if layer(each) == "staging"):
        assert not {"where", "qualify", "distinct", "join"} & set(model["raw_code"].split())
        source = manifest["sources"][model["depends_on"]["nodes"][0]]
        counts = (f"(select count(*) from {each['relation_name']})" for each in (model, source))
        assert built_shop.value(f"select {' = '.join(counts)}")


def test_every_model_has_a_key_test_and_marts_have_contracts(manifest, models):
    tests = [node for node in manifest["nodes"].values() if node.get("test_metadata")]
    keyed = {test["attached_node"] for test in tests if test["test_metadata"]["name"] == "unique"}
    for model in models:
        assert model["unique_id"] in keyed
        assert model["contract"]["enforced"] == (layer(model) == "marts")


def test_every_column_is_described_and_marts_keep_the_text(built_shop, manifest, models):
    found = built_shop.rows(
        "select schema_name, table_name, column_name, comment from duckdb_columns()"
    )
    others = [n for n in manifest["nodes"].values() if n["resource_type"] in ("seed", "snapshot")]
    for node in (*models, *others):
        assert node["description"], node["name"]
        built = {
            column: text for *name, column, text in found if name == [node["schema"], node["name"]]
        }
        described = {name: column["description"] for name, column in node["columns"].items()}
        assert described.keys() == built.keys() and all(described.values()), node["name"]
        if node["schema"] == "marts":
            assert built == described
    for source in manifest["sources"].values():
        assert source["description"] and all(c["description"] for c in source["columns"].values())


def test_money_is_exact_and_times_are_plain(built_shop):
    found = built_shop.rows(
        "select distinct data_type from duckdb_columns() where schema_name = 'marts'"
    )
    types = {kind for (kind,) in found}
    assert {"DECIMAL(18,2)", "TIMESTAMP"} <= types
    assert not types & {"DOUBLE", "FLOAT", "HUGEINT", "TIMESTAMP WITH TIME ZONE"}


def test_freshness_follows_the_last_load(shop):
    assert "PASS freshness of jaffle_store.raw_orders" in shop.dbt("source", "freshness").output
    for table in ("raw_orders", "raw_stores"):
        aged = f"update landing_jaffle.{table} set _loaded_at = _loaded_at - interval 30 day"
        shop.lake("sql", "--write", aged)
    output = shop.dbt("source", "freshness", ok=False).output
    assert "ERROR STALE freshness of jaffle_store.raw_orders" in output
    assert "PASS freshness of jaffle_store.raw_stores" in output
