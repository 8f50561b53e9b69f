"""Keeps a copy of `predictions` where the user's own tables are."""
