"""Main: which runs are its own, and where its scores changed level."""
