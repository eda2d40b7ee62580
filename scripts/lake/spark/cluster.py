"""The driver's side of a Spark run: its session, and how it gets results from tasks."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from lake.ducklake.catalogs import catalog_of
from lake.errors import LakeError, describe
from lake.settings import Lake, Settings

_SHARED_SETTINGS = ("AWS_", "LAKE_", "PG")
# Defaults for what the user's Spark configuration leaves unset.
_DEFAULTS = {
    "spark.app.name": "datalake",
    "spark.log.level": "ERROR",
    "spark.pyspark.python": sys.executable,
    "spark.ui.showConsoleProgress": str(sys.stderr.isatty()),
}


@dataclass(frozen=True)
class Cluster:
    context: Any  # a SparkContext
    settings: Settings  # for tasks. They travel inside each task, never in Spark's configuration.

    def spread(self, items: list[Any]) -> Any:
        """An RDD with a partition for each item."""
        return self.context.parallelize(items, max(len(items), 1))

    def collect(self, rdd: Any) -> list[Any]:
        """The results of tasks that `tasks.task` wraps. Raises the first fault that one met."""
        from py4j.protocol import Py4JJavaError

        try:
            results = list(rdd.collect())
        except Py4JJavaError as error:
            text = str(error.java_exception)
            cause = text.rpartition("TaskError: ")[2] if "TaskError: " in text else text
            raise LakeError(
                f"Spark gave up: {describe(cause.splitlines()[0], self.settings)}"
            ) from None
        if faults := [result for result in results if isinstance(result, LakeError)]:
            raise faults[0]
        return results


@contextmanager
def connect(settings: Settings, lake: Lake, master: str) -> Iterator[Cluster]:
    _require(settings, lake, master)
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkRuntimeError

    if _is_local(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    try:
        SparkContext._ensure_initialized()  # Until Java runs, SparkConf cannot see the user's own.
    except PySparkRuntimeError:
        raise LakeError("Spark did not start. It needs Java 17 or later on the PATH.") from None
    conf = SparkConf().setMaster(master)
    for name, value in _DEFAULTS.items():
        conf.setIfMissing(name, value)
    conf.setIfMissing("spark.io.encryption.enabled", str(settings.encrypted))
    os.environ.setdefault("PYSPARK_PYTHON", conf.get("spark.pyspark.python"))
    env = {name: value for name, value in settings.env.items() if name.startswith(_SHARED_SETTINGS)}
    with _started(conf) as context:
        yield Cluster(context, replace(settings, env=env))


def _started(conf: Any) -> Any:
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkContext

    try:
        return SparkContext(conf=conf)
    except Py4JJavaError as error:
        cause = error.java_exception.getMessage()
        raise LakeError(f"Spark did not start: {cause}. Check the value of --spark.") from None


def _require(settings: Settings, lake: Lake, master: str) -> None:
    if find_spec("pyspark") is None:
        raise LakeError(
            "--spark needs PySpark. Install the `spark` extra: `uv sync --extra spark` in a clone, "
            "or `pip install 'pyspark~=4.3.0'`."
        )
    if not catalog_of(settings).is_server:
        raise LakeError(
            "--spark needs the PostgreSQL catalog and shared storage, since executors write to the "
            "lake from other machines. Set LAKE_CATALOG=postgres and LAKE_STORAGE."
        )
    if not lake.is_prod:
        raise LakeError("--spark writes prod only. Use it with --target prod.")
    if "LAKE_STORAGE" not in settings.env and not _is_local(master):
        raise LakeError(
            "--spark needs storage that every executor can reach. Set LAKE_STORAGE to "
            "s3://bucket/prefix, or to a folder that all of them mount at the same path."
        )
    catalog_of(settings, lake).require_writer()


def _is_local(master: str) -> bool:
    return master.partition("[")[0] in ("local", "local-cluster")
