"""Times real commands in throwaway projects."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import duckdb

from lake.ducklake.connection import extension_file
from lake.project.init import init

_BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    peak_gb: float = 0
    cpu_seconds: float = 0
    output: str = ""

    def __add__(self, other: "Cost") -> "Cost":
        peak = max(self.peak_gb, other.peak_gb)
        return Cost(self.seconds + other.seconds, peak, self.cpu_seconds + other.cpu_seconds)


def median(costs: Iterable[Cost]) -> Cost:
    ordered = sorted(costs, key=lambda cost: cost.seconds)
    return ordered[len(ordered) // 2]


def mean(costs: list[Cost]) -> Cost:
    total = sum(costs, Cost())
    return Cost(total.seconds / len(costs), total.peak_gb, total.cpu_seconds / len(costs))


def timed(folder: Path, program: str, *args: object, **env: str) -> Cost:
    """Runs a program of this environment, with none of the caller's own lake settings."""
    outside = {
        k: v for k, v in os.environ.items() if not k.startswith(("LAKE_", "DBT_", "PG", "AWS_"))
    }
    command = [str(_BIN / program), *map(str, args)]
    os.sync()  # Or this command could wait for the disk to take what the last one wrote.
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=outside | env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read().decode()
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{output}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, peak_bytes / 1e9, usage.ru_utime + usage.ru_stime, output)


def generated(cache: Path, *args: object) -> Path:
    """A folder from `lake generate`, kept between runs."""
    folder = cache / "_".join(str(arg).lstrip("-") for arg in args)
    if not any(folder.glob("*.csv")):
        cache.mkdir(parents=True, exist_ok=True)
        timed(cache, "lake", "generate", folder, *args)
    for file in folder.glob("*.csv"):  # Or whichever side reads them first would pay for the disk.
        with file.open("rb") as source, Path(os.devnull).open("wb") as sink:
            shutil.copyfileobj(source, sink)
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

    def dbt(self, *args: object) -> Cost:
        return timed(self.folder, "dbt", *args, **self.env)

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
