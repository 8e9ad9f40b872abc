"""History and threads, kept over a second connection that commits at once."""
