"""Running a suite: trials, rounds, the journal and the console."""
