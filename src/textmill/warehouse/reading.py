"""Queries on the warehouse's views."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from textmill.errors import UserError
from textmill.warehouse.catalog import add_schemas
from textmill.warehouse.database import Connection, connect
from textmill.warehouse.queries import identifier
from textmill.warehouse.store import Store
from textmill.warehouse.views import Views


@contextmanager
def open_views(store: Store) -> Iterator[Connection]:
    """The catalog's views in memory, so that no one who holds that file can block a query."""
    manifest = store.read()
    schemas = {manifest.name: Views(store.folder, manifest).all(), **store.schemas()}
    with tempfile.TemporaryDirectory() as spill, connect(temp_directory=spill) as connection:
        add_schemas(connection, schemas)
        connection.execute(f"use {identifier(manifest.name)}")
        yield connection


@contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        too_early = re.search(
            r"name (predictions|prediction_history|review_queue) does not exist", str(error)
        )
        message = "There are no predictions yet. Run `textmill run` first." if too_early else error
        if "name label_issues does not exist" in str(error):
            message = "`label_issues` comes with training a checkpoint to classify single texts."
        raise UserError(str(message)) from None
