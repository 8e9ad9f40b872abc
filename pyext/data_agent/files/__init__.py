"""Definitions as files: reading them, applying them to a database, and exporting them from one."""
