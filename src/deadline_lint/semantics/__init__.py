"""What code does with time, in the terms that the rules use."""
