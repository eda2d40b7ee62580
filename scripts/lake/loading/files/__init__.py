"""Finds files on disk and on S3, and fetches their bytes. Knows nothing about their formats."""
