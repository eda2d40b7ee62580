"""Loads and builds on Apache Spark. Spark schedules, shuffles and retries; DuckDB does the work.

Only `cluster` imports PySpark, and only once a run asks for it.
"""
