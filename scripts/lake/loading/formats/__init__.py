"""Opens each file format, and gives its fields as text.

To add a format, write a module with `open_quickly` and `open_numbered` (see `opening.Opener`), and
list it in `known.FORMATS`. The checks, the modes and the ledger are the same for every format.
"""
