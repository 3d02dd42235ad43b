"""All stored files: one fsspec root, Parquet, the run record, and the list of files that are deceptray's own."""
