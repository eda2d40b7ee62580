"""Times real commands in throwaway projects."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

from lake.connection import extension_file
from lake.scaffold import init

_BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_gb: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.seconds + other.seconds,
            self.cpu_seconds + other.cpu_seconds,
            max(self.peak_gb, other.peak_gb),
        )


def timed(folder: Path, program: str, *args: object, **env: str) -> Cost:
    """Runs a program of this environment, with none of the caller's own lake settings."""
    outside = {k: v for k, v in os.environ.items() if not k.startswith(("LAKE_", "DBT_"))}
    command = [str(_BIN / program), *map(str, args)]
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=outside | env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read().decode()}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9)


def generated(cache: Path, *args: object) -> Path:
    """A folder from `lake generate`, kept between runs."""
    folder = cache / "_".join(str(arg).lstrip("-") for arg in args)
    if not any(folder.glob("*.csv")):
        cache.mkdir(parents=True, exist_ok=True)
        timed(cache, "lake", "generate", folder, *args)
    return folder


def size_gb(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet")) / 1e9


class Ours:
    def __init__(self, folder: Path, **env: str) -> None:
        self.folder = folder
        self.env = env
        init(folder)

    def lake(self, *args: object) -> Cost:
        return timed(self.folder, "lake", *args, **self.env)

    def deliver(self, *paths: Path) -> Cost:
        return self.lake("load", *paths) + self.lake("build", "--target", "prod")


class Baseline:
    def __init__(self, folder: Path) -> None:
        self.folder = shutil.copytree(Path(__file__).parent / "baseline", folder)
        with duckdb.connect(config={"extension_directory": str(folder / "extensions")}) as con:
            for name in ("ducklake", "sqlite_scanner"):
                con.install_extension(str(extension_file(name)))

    def deliver(self, *paths: Path) -> Cost:
        return timed(self.folder, "python", "reload.py", *paths) + timed(
            self.folder, "dbt", "build"
        )
