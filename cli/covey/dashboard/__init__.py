"""The dashboard: a page on loopback, and one socket over which it uses the Python client."""
