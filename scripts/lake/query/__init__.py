"""Reading and editing a lake by hand: `lake sql`, `lake.connect()` and other clients."""
