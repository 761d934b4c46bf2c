"""What trials cost in US dollars, and the budget of a run."""
