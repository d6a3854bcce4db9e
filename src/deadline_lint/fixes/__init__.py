"""Automatic fixes. `planning` proposes edits; `migration` applies and verifies them."""
