"""What calls change elsewhere, and whether they are safe to repeat."""
