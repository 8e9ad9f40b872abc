"""Runs inside a PostgreSQL backend, and imports nothing from the rest of the package."""
