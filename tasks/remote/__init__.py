"""Connections to object stores and to PostgreSQL, which ingest and delivery share."""
