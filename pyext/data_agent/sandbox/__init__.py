"""A private PostgreSQL with a sample shop."""
