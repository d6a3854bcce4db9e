"""Edits as ranges of text: names, imports and layout. Nothing here decides what to change."""
