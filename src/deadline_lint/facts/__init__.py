"""Tree-free summaries of parsed code, and the scopes that hold them."""
