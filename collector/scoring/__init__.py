"""From a trial to its scores: exact checks, and the suite's own evaluators."""
