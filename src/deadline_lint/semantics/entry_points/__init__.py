"""Where work starts, and which code runs for a request."""
