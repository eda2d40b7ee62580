"""jafgen's simulation of the shop, made repeatable."""

import contextlib
import csv
import io
import random
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy
from faker import Faker
from jafgen.simulation import Simulation
from jafgen.stores.inventory import Inventory
from jafgen.stores.stock import Stock


def write_years(folder: Path, years: int, seed: int) -> None:
    """The same seed gives the same bytes, and more years extend fewer."""
    with _seeded(seed), contextlib.redirect_stdout(io.StringIO()):
        shop = Simulation(years, "raw")
        shop.run_simulation()
    _write(
        folder,
        reference_tables(seed)
        | {
            "customers": [customer.to_dict() for customer in shop.customers.values()],
            "orders": [order.to_dict() for order in shop.orders],
            "items": [item.to_dict() for order in shop.orders for item in order.items],
            "tweets": [tweet.to_dict() for tweet in shop.tweets],
        },
    )


def reference_tables(seed: int) -> dict[str, list[dict[str, Any]]]:
    with _seeded(seed):
        stores = [market.store.to_dict() for market in Simulation(0, "raw").markets]
    return {"stores": stores, "products": Inventory().to_dict(), "supplies": Stock().to_dict()}


def write_reference_tables(folder: Path, seed: int) -> None:
    _write(folder, reference_tables(seed))


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    random.seed(seed)
    numpy.random.seed(seed)
    Faker.seed(seed)
    ids = random.Random(f"ids {seed}")
    with mock.patch("uuid.uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4)):
        yield


def _write(folder: Path, tables: dict[str, list[dict[str, Any]]]) -> None:
    # jafgen's own writer uses the current folder and the machine's encoding.
    for name, rows in tables.items():
        with (folder / f"raw_{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, fieldnames=rows[0])
            writer.writeheader()
            writer.writerows(rows)
