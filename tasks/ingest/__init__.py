"""Files to Parquet parts."""
