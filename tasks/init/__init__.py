"""A first pipeline file, from a look at the data."""
