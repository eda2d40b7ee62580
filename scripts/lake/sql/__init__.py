"""Quotes, parses and reasons about SQL. Nothing here knows where a lake is."""
