"""Recordings of main's trials, and what playing them back to a changed agent shows."""
