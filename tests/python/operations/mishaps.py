"""Runs `lake` so that something goes wrong part of the way through."""

import multiprocessing
import os
import re
import resource
import signal
import sys
import threading
from dataclasses import dataclass
from itertools import count

import duckdb

from lake.cli import main
from lake.ducklake import storage
from lake.ducklake.catalogs import base
from support import clean_environment

# A statement that writes, after any comments.
WRITE = (
    r"(?is)\s*(/\*.*?\*/\s*)*(insert|delete|update|merge|drop|alter|create (?!or replace s)|call)"
)
COMMIT = r"commit$"
FILE_DELETION = "a file is deleted"


@dataclass(frozen=True)
class Kill:
    """SIGKILL, `delay` seconds into the `nth` step that matches `step`."""

    step: str
    nth: int
    delay: float

    def arm(self):
        seen = count(1)
        execute, delete_files = duckdb.DuckDBPyConnection.execute, storage.delete_files

        def at(step):
            if re.match(self.step, step) and next(seen) == self.nth:
                if not self.delay:
                    os.kill(os.getpid(), signal.SIGKILL)
                threading.Timer(self.delay, os.kill, (os.getpid(), signal.SIGKILL)).start()

        def watched(con, sql, *args, **options):
            at(str(sql))
            return execute(con, sql, *args, **options)

        def one_by_one(settings, folder, names):
            for name in names:
                at(FILE_DELETION)
                delete_files(settings, folder, [name])

        duckdb.DuckDBPyConnection.execute, storage.delete_files = watched, one_by_one


@dataclass(frozen=True)
class NoRoom:
    """Writes fail past `size` bytes of any file, which stands in for a full disk without root."""

    size: int

    def arm(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, (self.size, self.size))


@dataclass(frozen=True)
class Impatient:
    """Maintenance does not wait long for a transaction that the test keeps open."""

    kill: Kill | None = None

    def arm(self):
        base.PATIENCE = 0.3
        if self.kill:
            self.kill.arm()


def run(project, mishap, *args):
    """Returns the exit code and the output."""
    forks = multiprocessing.get_context("forkserver")
    ours, theirs = forks.Pipe(duplex=False)  # A file would be subject to the mishap too.
    env = clean_environment() | project.env
    child = forks.Process(target=_suffer, args=(project.root, env, mishap, args, theirs))
    child.start()
    theirs.close()
    with ours, open(ours.fileno(), errors="replace", closefd=False) as stream:
        output = stream.read()
    child.join()
    return child.exitcode, output


def _suffer(root, env, mishap, args, pipe):
    os.chdir(root)
    os.environ.clear()
    os.environ.update(env)
    for descriptor in (1, 2):
        os.dup2(pipe.fileno(), descriptor)
    sys.stdout = os.fdopen(1, "w")  # The old one may believe that it can seek.
    signal.alarm(300)
    mishap.arm()
    main([str(arg) for arg in args])
