"""Freeing disk, and erasing rows."""
