"""A user's SQL: the warehouse's views, the ready queries, and the live model as a function."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.resources import files
from typing import TYPE_CHECKING

import duckdb
import duckdb.func
import duckdb.sqltypes

from textmill.errors import UserError
from textmill.tasks.context import Context
from textmill.warehouse.database import Connection
from textmill.warehouse.reading import explained_errors, open_views

if TYPE_CHECKING:
    import pyarrow as pa

_MODEL_FUNCTIONS = {"predict", "predict_all"}
_CALL = re.compile(rb'"?(\w+)"?\s*\(')
# As in scoring, a list of words is those words with spaces between them.
_AS_TEXT = (
    "if(typeof({0}) = 'VARCHAR[]', array_to_string(try_cast({0} as varchar[]), ' '), {0}::varchar)"
)


def _functions_called(sql: str) -> set[str]:
    # DuckDB gives the tokens' places in bytes.
    encoded = sql.encode()
    calls = (_CALL.match(encoded, start) for start, _ in duckdb.tokenize(sql))
    return {call[1].decode().lower() for call in calls if call}


class Session:
    """It defines only what a query calls, since loading a model takes longer than most queries."""

    def __init__(self, context: Context, connection: Connection, open_until_the_end: ExitStack):
        self._context, self._connection, self._open = context, connection, open_until_the_end
        self._model_version: int | None = None

    def ask(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        """Read the result within `explained_errors`."""
        called = _functions_called(sql)
        if called & _MODEL_FUNCTIONS and not self._model_version:
            self._define_model()
        if called & _MODEL_FUNCTIONS and "nearest_neighbours" in called:
            published = self._context.store.read().published
            if published and published.version != self._model_version:
                raise UserError(
                    f"The table has embeddings of version {published.version}, and `predict` gives "
                    f"those of version {self._model_version}. Wait for `textmill score`."
                )
        for ready in files("textmill.sql").joinpath("ready").iterdir():
            if ready.name.removesuffix(".sql") in called:
                self._connection.execute(ready.read_text("utf-8"))
        return self._connection.sql(sql)

    def _define_model(self) -> None:
        import pyarrow as pa

        from textmill.tasks.score.predict import Predictor

        predictor = self._open.enter_context(closing(Predictor(self._context)))
        inputs, main = predictor.inputs, next(iter(predictor.version.output_columns))
        empty = predictor.predict(pa.table([pa.array([], pa.string())] * len(inputs), inputs))
        kinds = self._connection.from_arrow(empty.drop_columns(inputs))

        def predict_all(*texts: pa.ChunkedArray) -> pa.ChunkedArray:
            return predictor.predict(pa.table(texts, inputs)).drop_columns(inputs).to_struct_array()

        self._connection.create_function(
            "_predict",
            # DuckDB reads a function's arity from its signature.
            (lambda a: predict_all(a)) if len(inputs) == 1 else (lambda a, b: predict_all(a, b)),
            [duckdb.sqltypes.VARCHAR] * len(inputs),
            duckdb.struct_type(dict(zip(kinds.columns, kinds.types, strict=True))),
            type=duckdb.func.PythonUDFType.ARROW,
            null_handling=duckdb.func.FunctionNullHandling.SPECIAL,
        )
        names, texts = ", ".join(inputs), ", ".join(map(_AS_TEXT.format, inputs))
        self._connection.execute(
            f"create temp macro predict_all({names}) as _predict({texts});"
            f"create temp macro predict({names}) as _predict({texts}).{main}"
        )
        self._model_version = predictor.version.version


@contextmanager
def open_session(context: Context) -> Iterator[Session]:
    with ExitStack() as later, open_views(context.store) as connection:
        yield Session(context, connection, later)


def run_query(context: Context, sql: str) -> pa.Table:
    with open_session(context) as session, explained_errors():
        if (rows := session.ask(sql)) is None:
            rows = session.ask("select 1 limit 0")
        assert rows is not None
        return rows.to_arrow_table()
