"""What else an edit could stop or spoil, and the guards that prevent it."""
