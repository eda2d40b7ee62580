"""What loads, builds and other jobs write down about prod, for `lake.health` to judge."""
