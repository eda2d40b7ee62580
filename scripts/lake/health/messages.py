"""Works out what each endpoint has not heard yet, and sends it through Apprise."""

import hashlib
import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lake.errors import is_expected
from lake.health.doubt import Cause, Doubt, Severity
from lake.health.verdict import Verdict
from lake.loading.faults import printable
from lake.project import yaml_files
from lake.records import side_files
from lake.records.side_files import Json
from lake.settings import Settings

SECONDS_TO_SEND = 10
_DOUBTS_SHOWN = 10
_TOPIC = "alerts"
# After a load these are routine, and the build that follows ends them.
_UNTIL_THE_BUILD = (Cause.BEHIND, Cause.UNTESTED)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    kind: str  # one of Apprise's notify types
    heard: Json  # the open doubts, by id, that the endpoint knows of once it has this


def send_news(settings: Settings, found: Verdict, *, after_load: bool) -> None:
    """An endpoint that cannot be reached has not heard, and so is tried again next time."""
    urls = re.split(r"[\s,]+(?=\w+://)", settings.env["LAKE_NOTIFY"].strip())
    memory = _recall(settings)
    messages = {}
    for url in urls:
        heard = memory.get(_key(url), {}).get("heard", {})
        if message := _news(settings, found, heard, after_load):
            messages[url] = message
    sent = _send_all(messages)
    for url in (url for url in messages if url not in sent):
        log.warning(
            f"Could not send the alert to address {urls.index(url) + 1} of LAKE_NOTIFY. "
            "Check the address; the next run will try again."
        )
    if sent:
        at = side_files.now().isoformat()
        news = {_key(url): {"at": at, "heard": messages[url].heard} for url in sent}
        _remember(settings, _recall(settings) | news)


def _news(settings: Settings, found: Verdict, heard: Json, after_load: bool) -> Message | None:
    def is_new(doubt: Doubt) -> bool:
        if doubt.id in heard:  # Unless it has grown worse, as a source goes from late to stale.
            return (heard[doubt.id]["severity"], doubt.severity) == (
                Severity.WARNING,
                Severity.ERROR,
            )
        return not (after_load and doubt.cause in _UNTIL_THE_BUILD)

    new = [doubt for doubt in found.doubts if is_new(doubt)]
    open_ids = {doubt.id for doubt in found.doubts}
    # While the lake cannot be read, nothing is known to have cleared.
    cleared = [] if Cause.UNREADABLE in open_ids else [i for i in heard if i not in open_ids]
    if not (new or cleared):
        return None
    parts = [[f"{d.severity.upper()}: {d.text}", *d.lines()[1:]] for d in new[:_DOUBTS_SHOWN]]
    parts += ([f"Cleared: {heard[each]['text']}"] for each in cleared[:_DOUBTS_SHOWN])
    if unlisted := len(new) + len(cleared) - len(parts):
        parts.append([f"... and {unlisted:,} more."])
    if still := [each for each in heard if each in open_ids]:
        parts.append([f"Still open: {', '.join(still)}. `lake status` shows them."])
    body = "\n\n".join("\n".join(map(_as_text, lines)) for lines in parts)
    kind = "success" if not new else "warning" if found.trusted else "failure"
    kept = {each: about for each, about in heard.items() if each not in cleared}
    kept |= {doubt.id: {"severity": doubt.severity, "text": doubt.text} for doubt in new}
    title = found.headline if new or not found.doubts else "A problem has cleared."
    return Message(f"{project_name(settings)}: {title}", body, kind, kept)


def _as_text(line: str) -> str:
    """A file's name may neither start a line of its own nor, as `@everyone`, call on people."""
    return printable(line).replace("@", "@\N{ZERO WIDTH SPACE}")


def project_name(settings: Settings) -> str:
    with _ignoring_failure():
        return str(yaml_files.project_config(settings.root).get("name"))
    return settings.root.name


def _send_all(messages: dict[str, Message]) -> set[str]:
    """Sends to all at once, and waits only so long. Returns the URLs that took their message."""
    if not messages:
        return set()
    import apprise

    logging.getLogger("apprise").disabled = True  # It logs URLs, which hold passwords.
    sent = set()

    def send(url: str, client: apprise.Apprise) -> None:
        message = messages[url]
        # Told that the body is text, Apprise escapes it for services that read HTML or Markdown.
        if client.notify(message.body, message.title, message.kind, apprise.NotifyFormat.TEXT):
            sent.add(url)

    # Otherwise Apprise sends from threads of its own, which Python waits for before it exits.
    in_our_thread = apprise.AppriseAsset(async_mode=False, service_timeout=0)
    threads = [
        threading.Thread(target=send, args=(url, apprise.Apprise(url, in_our_thread)), daemon=True)
        for url in messages
    ]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + SECONDS_TO_SEND
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return set(sent)


def _key(url: str) -> str:
    """Names an endpoint. The password is left out, so that it cannot be guessed from the hash."""
    public = re.sub(r"(?<=:)[^:/@]*(?=@)|(?<=[?&]pass=)[^&]*", "", url)
    return hashlib.sha256(public.encode()).hexdigest()[:16]


def _places(settings: Settings) -> list[str]:
    """Beside the lake, for all machines; and on this one, for when that cannot be written."""
    return [side_files.place(settings, _TOPIC), str(settings.home / f"{_TOPIC}.json")]


def _recall(settings: Settings) -> Json:
    """What each endpoint has heard, by the later of the two records."""
    entries = []
    for place in _places(settings):
        with _ignoring_failure():
            entries += (side_files.read(settings, place) or {}).get("endpoints", {}).items()
    return dict(sorted(entries, key=lambda entry: entry[1]["at"]))


def _remember(settings: Settings, endpoints: Json) -> None:
    for place in _places(settings):
        with _ignoring_failure():
            side_files.write(settings, place, {"endpoints": endpoints})


@contextmanager
def _ignoring_failure() -> Iterator[None]:
    """An alert matters most when the storage or the project's files are broken."""
    try:
        yield
    except Exception as error:
        if not is_expected(error):
            raise
