"""A controller that runs as several processes. docs/ha.md gives the design."""
