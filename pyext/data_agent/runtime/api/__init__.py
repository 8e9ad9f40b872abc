"""What the SQL functions call. Any user can reach each entry, so each checks its own privileges."""
