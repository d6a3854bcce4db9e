"""The commands and plugins. They translate to and from the engine, and decide nothing."""
