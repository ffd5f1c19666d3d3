"""The database of a state folder: its schema, migrations and typed queries. All SQL is here.

Opening: `database`, `lock`, `schema`, the migrations, `salvage` and `backup`.

Writing: `ledger` says which files need analysing, `intake` turns findings into `entries`, and
`saving` commits them, with the `tallies` that count them and the clips of `clip_batch`.

People's changes: `edits` and `examples` make them through the `journal`, which can undo them.

Reading: `results` serves exports, `detections` and `clusters` the dashboard, and `sounds` gives the
audio of an event.

In the SQL, a `+` before a column keeps SQLite from using that column's index, and `CROSS JOIN`
fixes the order of a join. Both are SQLite's documented ways to steer its query planner.
"""
