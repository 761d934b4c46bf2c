"""What every layer shares: errors, wording, validation and the command line."""
