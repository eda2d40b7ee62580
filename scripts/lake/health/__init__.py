"""Whether the lake's data can be trusted, as plain data."""
