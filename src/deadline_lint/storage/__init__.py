"""What is remembered: answers within a run; the index of names and the cache between runs."""
