"""Opens each file format, and gives its fields as text."""
