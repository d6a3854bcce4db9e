"""Source text: finding files, reading them, outlining them and parsing their parts."""
