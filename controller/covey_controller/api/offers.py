"""RPCs on offers, and on relations between models."""
