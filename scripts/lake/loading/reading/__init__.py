"""Reads and checks files into typed rows. Nothing here knows about the lake or the ledger."""
