"""Carries out a model's structured query or write. It can name only the columns of its ceiling, and never SQL."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from chatagents.domain.conditions import ORDER
from chatagents.domain.text import counted, one_line
from chatagents.resources.tables.ceiling import Ceiling, Column, as_stored, column_in
from chatagents.runtime.tools.tool import ToolError

SIGNS = ("=", "!=", *ORDER, "in", "not in", "contains", "starts with", "is null", "is not null")
FUNCTIONS = ("count", "count_distinct", "sum", "avg", "min", "max")
LONGEST_CELL, LONGEST_RESULT, MOST_LISTED = 500, 40_000, 100

Arguments = Mapping[str, Any]


def select_for(ceiling: Ceiling, query: Arguments) -> tuple[sa.Select[Any], int]:
    """The statement, which asks for one row more than the limit, and the limit."""
    groups = [column_in(ceiling.readable, name) for name in query.get("group_by", ())]
    figures = {figure.name: figure for figure in (_aggregate(ceiling, each) for each in query.get("aggregates", ()))}
    shown: list[Any] = [column_in(ceiling.readable, name) for name in query.get("columns", ())]
    if groups or figures:
        if loose := [column.name for column in shown if column.name not in [each.name for each in groups]]:
            raise ToolError(f"With aggregates, every column must be in group_by. {', '.join(loose)} is not.")
        shown = [*groups, *figures.values()]
    order = []
    for each in query.get("order_by", ()):
        sortable = {column.name: column for column in shown} if groups or figures else ceiling.readable
        column = column_in(sortable, each["column"], "sort by")
        order.append(column.desc() if each.get("descending") else column)
    if not (shown := shown or list(ceiling.readable.values())):
        raise ToolError("None of the columns that you are granted is in the table. An admin must correct that.")
    limit = min(int(query.get("limit", ceiling.rows)), ceiling.rows)
    statement = sa.select(*shown).select_from(ceiling.table).where(*ceiling.filters, *_conditions(ceiling, query))
    return statement.group_by(*groups).order_by(*order).limit(limit + 1), limit


def read(connection: sa.Connection, statement: sa.Select[Any], limit: int) -> str:
    result = connection.execute(statement)
    rows, lines, room = result.all(), [json.dumps(list(result.keys()), ensure_ascii=False)], LONGEST_RESULT
    for row in rows[:limit]:
        if (room := room - len(line := json.dumps([_cell(value) for value in row], ensure_ascii=False))) < 0:
            break
        lines.append(line)
    more = " There are more: narrow the query, or use aggregates for totals." * (len(rows) >= len(lines))
    return "\n".join([*lines, f"{counted(len(lines) - 1, 'row')}.{more}"])


def values_for(ceiling: Ceiling, columns: dict[str, Column], given: Arguments) -> dict[str, Any]:
    if not ceiling.table.primary_key.columns:
        raise ToolError("The table has no primary key, so it cannot be written to.")
    named = ((column_in(columns, name, "write"), value) for name, value in given.items())
    return {column.name: as_stored(column, value) for column, value in named}


def insert(connection: sa.Connection, ceiling: Ceiling, values: Arguments) -> list[tuple[Any, ...]]:
    """Returns the new row's key."""
    result = connection.execute(sa.insert(ceiling.table).values({**ceiling.fixed, **values}))
    _stay_inside(connection, ceiling, keys := [tuple(result.inserted_primary_key or ())])
    return keys


def keys_for(ceiling: Ceiling, query: Arguments) -> sa.Select[Any]:
    return (
        sa.select(*ceiling.table.primary_key)
        .where(*ceiling.filters, *_conditions(ceiling, query))
        .limit(ceiling.rows + 1)
    )


def update(connection: sa.Connection, ceiling: Ceiling, query: Arguments, values: Arguments) -> list[tuple[Any, ...]]:
    """Returns the changed rows' keys."""
    if any(column.name in values for column in ceiling.table.primary_key):
        raise ToolError("A row's key cannot be changed.")
    keys = [tuple(row) for row in connection.execute(keys_for(ceiling, query).with_for_update())]
    if not 0 < len(keys) <= ceiling.rows:
        raise ToolError(
            f"{f'More than {ceiling.rows} rows match' if keys else 'No row matches'}, so nothing was changed."
        )
    changed = connection.execute(sa.update(ceiling.table).where(_among(ceiling, keys), *ceiling.filters).values(values))
    if changed.rowcount > len(keys):
        raise ToolError("The table's key does not tell its rows apart, so nothing was changed.")
    _stay_inside(connection, ceiling, keys)
    return keys


def _stay_inside(connection: sa.Connection, ceiling: Ceiling, keys: Sequence[tuple[Any, ...]]) -> None:
    """Checked by the database after the write, so that its defaults and triggers count too."""
    inside = sa.select(sa.func.count()).select_from(ceiling.table).where(_among(ceiling, keys), *ceiling.filters)
    if ceiling.filters and connection.scalar(inside) != len(keys):
        raise ToolError("That would put a row outside those that you may work on, so nothing was changed.")


def _among(ceiling: Ceiling, keys: Sequence[tuple[Any, ...]]) -> sa.ColumnElement[bool]:
    return sa.or_(
        *(
            sa.and_(*(column == part for column, part in zip(ceiling.table.primary_key, key, strict=True)))
            for key in keys
        )
    )


def _conditions(ceiling: Ceiling, query: Arguments) -> list[sa.ColumnElement[bool]]:
    return [
        _condition(column_in(ceiling.readable, each["column"], "filter by"), each.get("op", "="), each.get("value"))
        for each in query.get("where", ())
    ]


def _condition(column: Column, sign: str, value: Any) -> sa.ColumnElement[bool]:
    if sign.startswith("is ") or (value is None and sign in ("=", "!=")):
        return column.is_(None) if sign in ("is null", "=") else column.is_not(None)
    values = value if isinstance(value, list) else [value]
    if not 0 < len(values) <= (MOST_LISTED if sign.endswith("in") else 1) or any(
        each is None or isinstance(each, dict | list) for each in values
    ):
        raise ToolError(
            f"`{sign}` takes "
            f"{f'a list of up to {MOST_LISTED} plain values' if sign.endswith('in') else 'one plain value'}."
        )
    if sign in ("contains", "starts with"):
        text = sa.cast(column, sa.String)
        return (text.icontains if sign == "contains" else text.istartswith)(str(values[0]), autoescape=True)
    stored = [as_stored(column, each) for each in values]
    if sign in ORDER:
        return sa.and_(ORDER[sign](column, stored[0]))
    return column.in_(stored) if sign in ("=", "in") else column.not_in(stored) | column.is_(None)


def _aggregate(ceiling: Ceiling, wanted: Arguments) -> sa.Label[Any]:
    function, name = wanted["function"], wanted.get("column") or "*"
    if name == "*" and function == "count":
        return sa.func.count().label("count")
    column = column_in(ceiling.readable, name)
    figure = sa.func.count(sa.distinct(column)) if function == "count_distinct" else getattr(sa.func, function)(column)
    return figure.label(f"{function}_{column.name}")


def _cell(value: Any) -> Any:
    if isinstance(value, bytes | memoryview):
        return f"({len(value)} bytes)"
    return value if value is None or isinstance(value, bool | int | float) else one_line(str(value), LONGEST_CELL)
