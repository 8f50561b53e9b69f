"""Masked language modelling, on texts with no labels."""
