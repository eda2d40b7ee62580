"""Ways to answer a data test without reading every row."""
