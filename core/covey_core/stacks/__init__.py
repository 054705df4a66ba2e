"""Stacks: what templates may declare, and the files that declare it."""
