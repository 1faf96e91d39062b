"""An external sort of a build's records, for ``--shuffle``, ``--dedupe`` and ``--shards``.

1. `spilling` gives each record a 64-bit sort key, its *order*, and makes sorted Arrow tables of
   a bounded size.
2. `sorted_files` writes each table to a file, and reads any interval of orders back from them all.
3. `duplicates` finds the records to leave out.
4. `layout` cuts what remains into even shards, and reads the records of each.

However large the input is, a worker holds only one table, or one *window*: an interval of orders
whose records fit in memory.
"""
