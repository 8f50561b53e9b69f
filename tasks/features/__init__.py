"""Labelled rows to splits and cached tokens."""
