"""The dbt project's own files: reading its YAML, and making a new project."""
