"""The child process in which users' code runs, under the agent's own interpreter.

Nothing is installed there, so this package keeps to the standard library of Python 3.10. It reports what happened,
raw: parsing, checks, redaction and storage are the parent's.
"""
