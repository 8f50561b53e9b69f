"""Immutable Parquet parts, a manifest for each pipeline, and a catalog of views."""
