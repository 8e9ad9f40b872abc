"""AI data agents that run inside PostgreSQL."""
