"""Labelled spans of each text."""
