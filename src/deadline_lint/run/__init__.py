"""Running the rules: which files, in which processes, and against which baseline."""
