"""The templates and styles that the dashboard shares with `analyzer gate --html`."""
