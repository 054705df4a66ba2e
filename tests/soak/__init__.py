"""The fault campaign: `make soak`. docs/ha.md says what it does, and what it promises."""
