"""Findings and budgets, rendered for people and for other tools."""
