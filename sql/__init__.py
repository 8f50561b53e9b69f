"""Every view and query longer than a line or two."""
