"""Parsed code as small nodes, and the scopes, bindings and control flow of one file."""
