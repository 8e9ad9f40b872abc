"""Search services: an index of our own ranks passages, and the caller reads them from the table itself."""
