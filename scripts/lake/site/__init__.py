"""`lake docs`: one static site with dbt's docs, column lineage, data health and reports."""
