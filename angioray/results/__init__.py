"""The Parquet tables: schemas, commit and resume."""
