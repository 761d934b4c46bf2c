"""The policy as it is kept: versions, files and quarantines."""
