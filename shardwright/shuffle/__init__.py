"""An external sort of a build's records, for ``--shuffle``, ``--dedupe`` and ``--shards``.

1. `spilling` gives each record its order, and makes sorted tables of a bounded size.
2. `sorted_files` stores those, and reads any interval of orders back from all of them.
3. `duplicates` finds the records to leave out.
4. `layout` cuts what remains into even shards, and reads the records of each.

No step holds more than one table or one window of records, however large the input is.
"""
