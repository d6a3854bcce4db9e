"""Retries of every kind: what they repeat, on which failures, and what ends them."""
