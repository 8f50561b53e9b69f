"""Which model version is live, and how versions compare."""
