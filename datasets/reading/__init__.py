"""From a suite's file to a suite."""
