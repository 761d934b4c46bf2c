"""Runs side by side: which is better, by how much, and at what price. It decides and stores nothing."""
