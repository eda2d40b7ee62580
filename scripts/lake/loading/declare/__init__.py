"""Landing tables, as the source YAML declares them."""
