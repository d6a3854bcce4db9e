"""Automatic fixes.

`strategies` has one file for each kind of edit, `safety` finds what an edit could break, and
`editing` writes it down. `planning` proposes, `migration` applies and verifies, `saving` writes.
"""
