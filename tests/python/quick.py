"""Chooses the tests of `make quick`: those that need no server or browser, and are not slow."""

from collections import Counter
from pathlib import Path

SLOW_LIST = Path(__file__).with_name("slow_tests.txt")
SLOW_SECONDS = 1.0
_SERVERS = {"postgres", "s3", "browser"}  # fixtures
_ALWAYS = "test_the_tutorial_runs_and_prints_what_it_shows"  # It goes through dbt from end to end.


def is_quick(item, slow):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    needs = {*item.fixturenames, *(each for each in parameters if isinstance(each, str))}
    return item.name == _ALWAYS or not (needs & _SERVERS or _name(item.nodeid) in slow)


def read_slow_list():
    return set(SLOW_LIST.read_text().splitlines())


def write_slow_list(reports):
    seconds = Counter()
    for report in reports:
        seconds[_name(report.nodeid)] += report.duration
    slow = sorted(name for name, taken in seconds.items() if taken > SLOW_SECONDS)
    SLOW_LIST.write_text("".join(f"{name}\n" for name in slow))


def _name(node_id):
    return node_id.removeprefix("tests/python/")
