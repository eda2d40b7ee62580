"""One message when a problem appears and one when it clears, to servers on loopback."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from dotenv import dotenv_values
from lending import LOANS, deliver, doubts, loans, new_library, try_load

from lake.health import messages
from lake.health.alerts import announce
from lake.health.verdict import share_verdict, verdict
from lake.team import members, policies
from support import Project


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.received.append(sent)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def webhook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.received, server.status = [], 200
        server.url = f"json://127.0.0.1:{server.server_port}/the-hooks-token"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mailbox():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    box = Mailbox()
    box.url = f"mailto://127.0.0.1:{port}?from=lake@example.com&to=team@example.com"
    server = Controller(box, hostname="127.0.0.1", port=port)
    server.start()
    yield box
    server.stop()


def taken(webhook):
    """The messages since the last call."""
    found, webhook.received = webhook.received, []
    return [(each["type"], each["title"], each["message"]) for each in found]


def test_a_problem_is_told_once_and_so_is_its_end(library, webhook, mailbox):
    library.env["LAKE_NOTIFY"] = f"{webhook.url}, {mailbox.url}"
    library.write("<b>@all\nERROR/loans_2.csv", loans([], "200,Private Ryan"))
    for _ in range(2):
        library.lake("load", "<b>@all\nERROR", ok=False)
    [(kind, title, body)], [mail] = taken(webhook), mailbox
    assert (kind, title) == ("failure", "datalake: The data cannot be trusted.")
    assert mail["Subject"] == title
    assert f"so {LOANS} lacks" in body and "marts.fct_loans" in body
    assert "Ryan" not in body and "@all" not in body and "\nERROR" not in body
    assert "<b>" in mail.get_body().get_content()
    assert mail.get_body().get_content_type() == "text/plain"

    library.write("<b>@all\nERROR/loans_2.csv", loans([200]))
    library.lake("run", "<b>@all\nERROR")
    [(kind, title, body)] = taken(webhook)
    assert (kind, title) == ("success", "datalake: All is well.") and body.startswith("Cleared: ")

    library.write("in/loans_3.csv", loans([], "300,"))
    library.lake("load", "in")  # Marts are behind now, as after any load.
    assert taken(webhook) == []
    library.dbt("build", "--target", "prod", ok=False)
    [(_, _, body)] = taken(webhook)
    assert "The test not_null_fct_loans_days found 1 bad row." in body and len(mailbox) == 3
    assert "the-hooks-token" not in (library.root / ".lake/alerts.json").read_text()


def test_a_backup_and_maintenance_tell_of_a_problem_and_of_its_end(library, webhook, tmp_path):
    library.env["LAKE_NOTIFY"] = webhook.url
    library.lake("backup", library.root, ok=False)
    [(_, _, body)] = taken(webhook)
    assert "`lake backup` failed" in body
    library.lake("backup", tmp_path / "backup")
    [(kind, _, body)] = taken(webhook)
    assert kind == "success" and body.startswith("Cleared: ")

    deliver(library, "in/loans_2.csv", loans([], "x,1"))  # From Python, which sends nothing.
    library.lake("maintain", "--dry-run")
    assert taken(webhook) == []
    library.lake("maintain")
    [(kind, _, body)] = taken(webhook)
    assert kind == "failure" and f"so {LOANS} lacks" in body


def test_a_dead_endpoint_holds_nothing_up_and_hears_next_time(
    library, webhook, mailbox, monkeypatch, caplog
):
    monkeypatch.setattr(messages, "SECONDS_TO_SEND", 2)
    deliver(library, "in/loans_2.csv", loans([], "x,1"))
    webhook.status = 500
    with socket.create_server(("127.0.0.1", 0)) as silent:
        never_answers = f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=600"
        library.env["LAKE_NOTIFY"] = f"{webhook.url} {never_answers} nonsense://token"
        before = set(threading.enumerate())
        announce(library.settings)
        waiting = set(threading.enumerate()) - before
        assert waiting and all(thread.daemon for thread in waiting)  # So the process can end.
    assert caplog.text.count("Could not send the alert") == 3 and "token" not in caplog.text

    monkeypatch.undo()
    library.env["LAKE_NOTIFY"] = f"{webhook.url}?format=markdown {mailbox.url}"
    announce(library.settings)
    webhook.status = 200
    announce(library.settings)
    [(_, _, body)], [_] = taken(webhook), mailbox
    assert r"loans\_2" in body  # A service that reads Markdown gets it escaped.


def test_a_team_on_postgresql_and_s3_has_one_verdict_and_hears_it_once(
    postgres, s3, webhook, tmp_path
):
    env = postgres.new_team_database() | s3.env | {"LAKE_STORAGE": f"s3://{s3.new_bucket()}/lake"}
    first = new_library(tmp_path / "first", env | {"LAKE_NOTIFY": webhook.url})
    second = first.copy(tmp_path / "second")
    member = members.add(first.settings, "ana", "analyst")
    login = dotenv_values(members.env_file(first.settings, member))
    key = s3.new_key(policies.user_policy(first.settings, member))
    analyst = Project.bare(tmp_path / "ana", login | key)
    share_verdict(first.settings)

    first.write("in/loans_2.csv", loans([], "x,1"))
    try_load(first, "in")
    first.lake("status", "--notify", ok=False)
    announce(second.settings)
    assert len(taken(webhook)) == 1
    analysts = verdict(analyst.settings)
    assert analysts.is_shared and analysts.foreseen == verdict(second.settings).foreseen
    assert [doubt.id for doubt in analysts.doubts] == [f"refused:{LOANS}"]

    second.env["PGPASSWORD"] = "not-the-password"
    announce(second.settings)
    [(_, _, body)] = taken(webhook)
    assert "The lake cannot be read. PostgreSQL refused the login." in body
    assert "Cleared" not in body and "not-the-password" not in body

    (first.root / "in/loans_2.csv").unlink()
    first.lake("load", "in")
    [(_, title, body)] = taken(webhook)
    assert title == "datalake: All is well." and body.count("Cleared: ") == 2
    deliver(first, "in/loans_3.csv", loans([300]))  # From Python, which stores no verdict.
    assert list(doubts(analyst)) == ["outdated"]
