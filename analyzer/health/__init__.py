"""What main's history shows: where it got worse, what its suite can detect, and where that is stale."""
