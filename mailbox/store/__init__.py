"""All SQL. A transaction is a plain function of a `Db`, which only the store actor holds.

A transaction checks before it changes anything, has no effect outside the `Db`, and may be run again after a
rollback. What others must hear of, it leaves in `db.events`.
"""
