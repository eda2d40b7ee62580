"""Brings a table up to date by recomputing only the rows that can have changed."""
