"""Moving models between controllers. docs/architecture.md gives the protocol."""
