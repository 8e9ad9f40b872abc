"""The only code that touches plpy or the server's symbols."""
