"""Writes checked rows to their landing table."""
