"""Times real commands in throwaway projects."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import duckdb

from lake.ducklake.connection import extension_file
from lake.project.init import init
from lake.sql.quoting import literal

_BIN = Path(sys.executable).parent
Result = TypeVar("Result")


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    peak_gb: float = 0
    cpu_seconds: float = 0
    output: str = ""

    def __add__(self, other: "Cost") -> "Cost":
        peak = max(self.peak_gb, other.peak_gb)
        return Cost(self.seconds + other.seconds, peak, self.cpu_seconds + other.cpu_seconds)


Row = tuple[str, Cost, Cost | None]  # a case, our cost, and the baseline's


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


def apart(function: Callable[..., Result], *args: object) -> Result:
    """Calls a function in another process. A command's peak memory counts this one's as its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def generated(cache: Path, *args: object) -> Path:
    """A folder from `lake generate`, kept between runs."""
    folder = cache / "_".join(str(arg).lstrip("-") for arg in args)
    if not any(folder.glob("*.csv")):
        cache.mkdir(parents=True, exist_ok=True)
        timed(cache, "lake", "generate", folder, *args)
    return in_page_cache(folder)


def in_page_cache(folder: Path) -> Path:
    """Reads the files, or whichever side read them first would pay for the disk."""
    for file in folder.glob("*.csv"):
        with file.open("rb") as source, Path(os.devnull).open("wb") as sink:
            shutil.copyfileobj(source, sink)
    return folder


def size_gb(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet")) / 1e9


class Ours:
    def __init__(self, folder: Path, models: Path | None = None, **env: str) -> None:
        """With no `models`, it is the example project."""
        self.folder = folder
        self.env = env
        init(folder, empty=models is not None)
        if models:
            shutil.copytree(models, folder / "models", dirs_exist_ok=True)

    def lake(self, *args: object) -> Cost:
        return timed(self.folder, "lake", *args, **self.env)

    def dbt(self, *args: object) -> Cost:
        return timed(self.folder, "dbt", *args, **self.env)

    def deliver(self, *paths: Path) -> Cost:
        return self.lake("load", *paths) + self.lake("build", "--target", "prod")


class Baseline:
    def __init__(self, folder: Path, models: Path | None = None, schema: str = "landing") -> None:
        """With no `models`, it has its own for the example's data."""
        self.schema = schema
        self.folder = shutil.copytree(Path(__file__).parent / "baseline", folder)
        if models:
            shutil.rmtree(folder / "models")
            shutil.copytree(models, folder / "models")
            sources = folder / "models/staging/_sources.yml"
            sources.write_text(sources.read_text().replace("database: datalake", "database: lake"))
        with duckdb.connect(config={"extension_directory": str(folder / "extensions")}) as con:
            for name in ("ducklake", "sqlite_scanner"):
                con.install_extension(str(extension_file(name)))

    def build(self) -> Cost:
        return timed(self.folder, "dbt", "build")

    def deliver(self, files: Path) -> Cost:
        return timed(self.folder, "python", "reload.py", self.schema, files) + self.build()

    def connect(self) -> duckdb.DuckDBPyConnection:
        con = duckdb.connect(config={"extension_directory": str(self.folder / "extensions")})
        catalog, data = f"ducklake:sqlite:{self.folder}/catalog.sqlite", f"{self.folder}/data/"
        con.execute(f"""
            set enable_progress_bar = false;
            attach {literal(catalog)} as lake (
                data_path {literal(data)}, override_data_path true, data_inlining_row_limit 0
            )
        """)
        return con


class FirstBuilds:
    """Times both sides three times, in turns. `ours` and `usual` are the last round's projects."""

    def __init__(self, start: Callable[[], tuple[Ours, Baseline]], history: Path) -> None:
        loads, wholes, usuals = [], [], []
        for rounds_left in reversed(range(3)):
            self.ours, self.usual = start()
            loads.append(self.ours.lake("load", history))
            wholes.append(loads[-1] + self.ours.lake("build", "--target", "prod"))
            usuals.append(self.usual.deliver(history))
            for side in (self.ours, self.usual) if rounds_left else ():
                shutil.rmtree(side.folder)
        self.load, self.whole, self.baseline = median(loads), median(wholes), median(usuals)
        for name, costs in {"First builds": wholes, "The baseline's": usuals}.items():
            print(f"{name}: {', '.join(f'{cost.seconds:.1f}' for cost in costs)} s.", flush=True)
