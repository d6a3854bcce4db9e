"""A project's configuration, and the rule packs that describe libraries."""
