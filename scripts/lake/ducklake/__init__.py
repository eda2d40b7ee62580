"""Opens, locks and commits to a DuckLake, on any catalog and storage."""
