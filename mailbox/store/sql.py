"""Running statements, with new rows held back so that many requests' rows go in as a few statements."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache
from typing import Any

import apsw

Row = tuple[Any, ...]


def numbers(values: Iterable[int]) -> Any:
    """A parameter for `IN carray(?)`, which must not be empty."""
    return apsw.carray(array("q", values))


def among(column: str, values: Sequence[int]) -> tuple[Any, ...]:
    """A condition, and then its parameters. Scanning a range is far cheaper than seeking each of its rows."""
    if len(values) == 1 or isinstance(values, range):
        return f"{column} BETWEEN ? AND ?", values[0], values[-1]
    return f"{column} IN carray(?)", numbers(values)


def texts(values: Iterable[str]) -> Any:
    return apsw.carray(tuple(values))


@cache
def _insert(table: str, width: int, rows: int) -> str:
    # OR FAIL spares SQLite a statement journal. Any failure rolls the whole transaction back.
    return f"INSERT OR FAIL INTO {table} VALUES " + ",".join([f"({','.join('?' * width)})"] * rows)


class Sql:
    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection
        self._cursor = connection.cursor()
        #: Rises with each change, so that a request that failed having changed nothing needs no rollback.
        self.changes = 0
        self.holding = False
        self.on_flush: Callable[[], None] = lambda: None
        self._held: dict[tuple[str, int], list[Any]] = {}

    def hold(self, table: str, width: int, values: Iterable[Any]) -> None:
        """Insert rows, given end to end, some time before the next statement that could see them."""
        self._held.setdefault((table, width), []).extend(values)
        self.holding = True
        self.changes += 1

    def flush(self) -> None:
        changes = self.changes
        self.on_flush()
        held, self._held, self.holding = self._held, {}, False
        for (table, width), values in held.items():
            start = 0
            while left := (len(values) - start) // width:
                rows = min(128, 1 << left.bit_length() - 1)  # powers of two, so that statements are reused
                self._cursor.execute(_insert(table, width, rows), values[start : start + rows * width])
                start += rows * width
        self.changes = changes  # these were counted when they were held

    def aside(self, statement: str, *parameters: Any) -> list[Row]:
        """Run a statement that no held row can bear on, without flushing."""
        return self._cursor.execute(statement, parameters).fetchall()

    def write_aside(self, statement: str, *parameters: Any) -> None:
        self.changes += 1
        self._cursor.execute(statement, parameters)

    def rows(self, statement: str, *parameters: Any) -> list[Row]:
        if self.holding:
            self.flush()
        return self._cursor.execute(statement, parameters).fetchall()

    def mapping(self, statement: str, *parameters: Any) -> dict[Any, Any]:
        return dict(self.rows(statement, *parameters))

    def value(self, statement: str, *parameters: Any) -> Any:
        rows = self.rows(statement, *parameters)
        return rows[0][0] if rows else None

    def scan(self, statement: str, *parameters: Any) -> closing[apsw.Cursor]:
        """Rows on demand, for a caller that may stop early. Use it in `with`."""
        if self.holding:
            self.flush()
        return closing(self.connection.execute(statement, parameters))

    def write(self, statement: str, *parameters: Any) -> list[Row]:
        self.changes += 1
        return self.rows(statement, *parameters)
