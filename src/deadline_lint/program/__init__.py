"""The project as a whole: imports, what names stand for, and the call graph."""
