"""Verdicts, reviews and policies."""
