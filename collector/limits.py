"""The limits that options and regate.toml share. It imports nothing, so that `--help` is instant."""

MOST_TRIALS = 1000
MOST_CONCURRENCY = 1000
MOST_SECONDS = 86_400
