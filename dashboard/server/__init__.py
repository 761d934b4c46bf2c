"""Starting the dashboard, and who may reach it."""
