"""Runs as Parquet files: their table, how they are stored and found, and which are fit to be main's."""
