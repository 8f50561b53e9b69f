"""Rows to published predictions."""
