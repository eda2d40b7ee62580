import re

import pytest

from lake.errors import LakeError
from lake.settings import identifier, load_settings
from support import REPOSITORY


@pytest.mark.parametrize(
    ("name", "plain"),
    [("Jean-Luc.Picard", "jean_luc_picard"), ("Zoë", "zoe"), ("CORP\\a", "corp_a")],
)
def test_user_names_become_identifiers(name, plain):
    assert identifier(name) == plain


def test_names_without_latin_letters_stay_apart():
    assert len({identifier(name) for name in ("李雷", "韩梅梅", "a" * 80, "a" * 81)}) == 4


def test_the_environment_wins_over_dotenv(project):
    project.write(".env", "\ufeffLAKE_USER=ann\r\nLAKE_HOME=elsewhere\r\nPGPASSWORD='a${b} #c'\r\n")
    settings = load_settings(project.root / "macros", {"LAKE_USER": "Bob"})
    assert settings.lake_for("dev").name == "dev_bob"
    assert settings.prod.data_path == f"{project.root}/elsewhere/data/prod/"
    assert settings.env["PGPASSWORD"] == "a${b} #c"


def test_s3_paths_are_normalised_and_encrypted(project):
    settings = load_settings(project.root, {"LAKE_STORAGE": "s3://bucket//a/"})
    assert (settings.prod.data_path, settings.encrypted) == ("s3://bucket/a/prod/", True)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("LAKE_CATALOG", "oracle", "sqlite, duckdb, postgres"),
        ("LAKE_CATALOG", "mariadb", "MariaDB cannot hold"),
        ("LAKE_STORAGE", "gs://bucket", "a folder or s3://"),
        ("LAKE_STORAGE", "s3://bucket/*", "may not hold"),
        ("LAKE_ENCRYPTED", "maybe", "true or false"),
    ],
)
def test_bad_settings_are_refused(project, name, value, message):
    with pytest.raises(LakeError, match=message):
        load_settings(project.root, {name: value})


def test_every_setting_is_documented():
    code = "".join(file.read_text() for file in (REPOSITORY / "scripts/lake").rglob("*.py"))
    read = set(re.findall(r"[\"']((?:LAKE_|AWS_|PG)[A-Z_3]+)[\"']", code))
    page = (REPOSITORY / "docs/settings.md").read_text()
    assert {"LAKE_HOME", "PGHOST"} <= read
    assert {name for name in read if f"`{name}`" not in page} == set()


def test_the_example_env_file_names_an_encrypted_team_lake(project):
    project.write(".env", (REPOSITORY / ".env.example").read_text())
    settings = project.settings
    assert (settings.catalog, settings.prod.on_s3, settings.encrypted) == ("postgres", True, True)


def test_a_folder_outside_any_project_is_refused(tmp_path):
    with pytest.raises(LakeError, match="lake init"):
        load_settings(tmp_path)
