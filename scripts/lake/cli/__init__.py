"""The `lake` command. Each module here adds its commands to `main`.

They import operations inside the command's function, so that `lake --help` stays quick.
"""

import importlib
import pkgutil

from lake.cli.app import main

__all__ = ["main"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
