"""Turns a table's rows into the entries of a search index.

The runtime imports this package, and the installer also copies its source into the function that the index's triggers
call. So a write to a user's table needs none of our files, and works after a restore or a failover. For the same reason
these modules import only each other, plpy and Python's standard library.
"""
