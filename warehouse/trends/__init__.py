"""Summaries of runs and verdicts, from which `History` answers."""
