"""The project as a whole: its files, what names mean, and who calls whom."""
