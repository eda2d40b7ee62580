"""Throwaway projects, and ways to run `lake` and `dbt` in them as a user would."""

import multiprocessing
import os
import runpy
import shutil
import signal
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from lake.ducklake.connection import attach, new_connection, open_lakes
from lake.settings import load_settings

REPOSITORY = Path(__file__).parents[2]
SHOP_ORDERS = 3000

# Importing dbt takes seconds, so each command is forked from a process that has done it once.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["preload"])
_last = threading.local()


def clean_environment():
    """This process's environment, without anything that could point at a real lake."""
    prefixes = ("LAKE_", "PG", "AWS_", "DBT_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    kept.pop("CI", None)  # With it, builds print no rows of a failed test.
    return kept | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LAKE_USER": "tester",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_COLOR": "1",
    }


def _run_program(argv, folder, env, streams):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(streams / name, os.O_RDWR), descriptor)
    sys.stdin = os.fdopen(0)
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv = argv
    runpy.run_path(str(Path(sys.executable).with_name(argv[0])), run_name="__main__")


class Process:
    """A running or finished command."""

    def __init__(self, argv, folder, env, stdin=""):
        self._folder = tempfile.TemporaryDirectory()
        self._streams = Path(self._folder.name)
        for name, text in {"stdin": stdin, "stdout": "", "stderr": ""}.items():
            (self._streams / name).write_text(text)
        self._child = _forks.Process(target=_run_program, args=(argv, folder, env, self._streams))
        self._child.start()

    @property
    def stdout(self):
        return (self._streams / "stdout").read_text(errors="replace")

    @property
    def stderr(self):
        return (self._streams / "stderr").read_text(errors="replace")

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def code(self):
        """The exit code, or None while it runs."""
        return self._child.exitcode

    @property
    def pid(self):
        return self._child.pid

    def send(self, number):
        if self.code is None:
            os.kill(self._child.pid, number)

    def wait_for(self, text, seconds=300):
        deadline = time.monotonic() + seconds
        while text not in self.output:
            running = self.code is None and time.monotonic() < deadline
            assert running or text in self.output, self.output
            time.sleep(0.02)
        return self

    def wait(self, ok=True, seconds=600):
        """Waits for the end. `ok` says whether it must succeed or fail; None accepts both."""
        self._child.join(seconds)
        if self.code is None:
            self._child.kill()
            raise TimeoutError(self.output)
        assert ok is None or ok == (self.code == 0), self.output
        assert ok is None or "Traceback" not in self.output, self.output
        return self


@dataclass
class Project:
    root: Path
    env: dict = field(default_factory=dict)  # on top of the clean environment

    @classmethod
    def bare(cls, root, env=None):
        """A project with the real profile, hooks and macros, and no models."""
        shutil.copytree(REPOSITORY / "macros", root / "macros")
        for name in ("dbt_project.yml", "profiles.yml"):
            shutil.copy(REPOSITORY / name, root)
        return cls(root, dict(env or {}))

    @property
    def settings(self):
        return load_settings(self.root, clean_environment() | self.env)

    def start(self, *argv, env=None, stdin="", folder="."):
        environment = clean_environment() | self.env | (env or {})
        return Process([str(arg) for arg in argv], self.root / folder, environment, stdin)

    def lake(self, *args, ok=True, **options):
        return self.start("lake", *args, **options).wait(ok)

    def dbt(self, *args, ok=True, **options):
        return self.start("dbt", *args, **options).wait(ok)

    @contextmanager
    def attached(self, **options):
        """Prod on a connection that the next call reuses, since a new one is slow to load."""
        settings = self.settings
        if getattr(_last, "settings", None) != settings:
            _last.con, _last.settings = new_connection(settings), settings
        try:
            with _last.con.cursor() as con:
                attach(con, settings, settings.prod, **options)
                con.execute("use datalake")
                yield con
        finally:
            _last.con.execute("reset disabled_optimizers; detach database if exists datalake")

    def rows(self, query, target="prod"):
        with self.attached() if target == "prod" else open_lakes(self.settings, target) as con:
            con.execute("use datalake")
            return con.execute(query).fetchall()

    def value(self, query, target="prod"):
        [(value,)] = self.rows(query, target)
        return value

    def snapshot(self):
        return self.value("select max(snapshot_id) from datalake.snapshots()")

    def write(self, name, content):
        """Writes text, bytes, or a dict as YAML."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def copy(self, root):
        """An independent copy of a project with an embedded lake."""
        shutil.copytree(self.root, root)
        return Project(root, dict(self.env))
