"""The pure part of the gate: tables in, a verdict out."""
