"""Databases, pooled connections, shared locks and child processes, and the waits for them."""
