"""Finds the files, matches them to tables, and skips those that are loaded already."""
