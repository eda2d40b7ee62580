"""No secret is shown or kept, and any kind of credentials and endpoint works."""

import contextlib
import json

import psutil
import pytest
from crew import change, sales
from dotenv import dotenv_values
from werkzeug.serving import make_ssl_devcert

from dev.local_servers import S3, free_port
from lake.ducklake import credentials, storage
from lake.errors import describe
from lake.settings import write_env_file
from lake.sql.quoting import literal

MARK = "zebra"  # It survives any quoting of the password.
PASSWORD = f"""{MARK} '"\\ $x ${{y}} {{{{ z }}}} #%s;=@:/é\t{MARK}\\"""


def test_no_command_shows_or_keeps_a_secret(crew):
    bot = crew.add("bot", "deployer")
    with credentials.postgres_client(bot.settings) as client:
        client.execute(f"set role none; alter role session_user password {literal(PASSWORD)}")
    env = dotenv_values(bot.root / ".env") | {"PGPASSWORD": PASSWORD}
    write_env_file(bot.root / ".env", env)
    wrong = [
        ({"PGPASSWORD": PASSWORD + "!"}, "refused the login"),
        ({"PGPORT": str(free_port())}, "PostgreSQL cannot be reached"),
        ({"AWS_SECRET_ACCESS_KEY": MARK * 3}, "S3 refused"),
    ]
    seen = []

    def run(*argv, ok=True, **options):
        process = bot.start(*argv, **options)
        while process.code is None:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(process._child.pid).children(recursive=True):
                    seen.extend(child.cmdline())
            process._child.join(0.15)
        seen.append(process.wait(ok).output)
        return process

    run("lake", "load", sales(bot, 1))
    run("dbt", "--debug", "build", "--target", "prod")
    run("dbt", "debug", "--target", "prod")
    run("lake", "docs")
    run("lake", "sql", "--attach")
    run("lake", "sql", "from duckdb_secrets(); from duckdb_settings(); from duckdb_databases()")
    assert "60" in run("lake", "sql", stdin="from marts.fct_total;").stdout
    for overrides, message in wrong:
        assert message in run("lake", "load", "--force", "in", env=overrides, ok=False).output
    overrides = wrong[0][0] | {"LAKE_DEBUG": "1"}
    assert wrong[0][1] in run("dbt", "build", "--target", "prod", env=overrides, ok=False).output
    assert "Traceback" in run("lake", "sql", "select 1", env=overrides, ok=None).output

    kept = {file: file.read_bytes() for file in bot.root.rglob("*") if file.is_file()}
    assert {"logs", "target", "site"} <= {file.relative_to(bot.root).parts[0] for file in kept}
    for secret in (MARK, env["AWS_SECRET_ACCESS_KEY"]):
        assert [text for text in seen if secret in text] == []
        assert [file.name for file, data in kept.items() if secret.encode() in data] == [".env"]


def test_an_aws_profile_gives_the_key_and_the_endpoint(project, s3):
    config = project.write(
        "aws config",
        "[profile work]\n"
        + "".join(
            f"{option} = {s3.env[name]}\n"
            for option, name in {
                "aws_access_key_id": "AWS_ACCESS_KEY_ID",
                "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
                "endpoint_url": "AWS_ENDPOINT_URL",
            }.items()
        ),
    )
    project.env |= {"AWS_CONFIG_FILE": str(config)}
    project.write(".env", f"AWS_PROFILE=work\nLAKE_STORAGE=s3://{s3.new_bucket()}")
    assert credentials.s3_parameters(project.settings)["endpoint"] == f"127.0.0.1:{s3.port}"
    change(project, "create table t as select 1 as i")
    assert project.value("select sum(i) from t") == 1
    assert len(storage.list_files(project.settings, project.settings.prod.data_path)) == 2
    assert "AWS_PROFILE" in project.lake("check", env={"AWS_PROFILE": "typo"}, ok=False).output


def test_https_works_with_a_private_authority_and_only_then(project, tmp_path):
    with S3(*make_ssl_devcert(str(tmp_path / "server"), "localhost")) as s3:
        project.env |= s3.env | {"LAKE_STORAGE": f"s3://{s3.new_bucket()}"}
        change(project, "create table t as select 1 as i")
        assert len(storage.list_files(project.settings, project.settings.prod.data_path)) == 2
        query = ("sql", "--format", "json", "select sum(i)::int as i from t")
        assert json.loads(project.lake(*query).stdout) == [{"i": 1}]
        del project.env["AWS_CA_BUNDLE"]
        assert "certificate is not trusted" in project.lake(*query, ok=False).stderr


@pytest.mark.parametrize(
    "text",
    [
        f"Cannot open host=x password={MARK} dbname=y",
        f"Cannot open password='a {MARK}\\' {MARK}' dbname=y",
        f"""Failed to execute query "INSERT INTO f VALUES ('{{"a": 1}}',\n'{MARK}')": ERROR""",
        f"Cannot open postgres://ann:{MARK}@localhost/lake",
    ],
)
def test_other_passwords_and_file_keys_are_hidden_too(text):
    assert MARK not in describe(text)
