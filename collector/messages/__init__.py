"""Every provider's and framework's messages, read in one place for replies, streams, traces and imported files."""
