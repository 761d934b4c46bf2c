"""Keeping secrets out of all that is stored or printed."""
