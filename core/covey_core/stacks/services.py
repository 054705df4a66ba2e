"""The words that a TOSCA service's resources are stored under."""

import re

NODE, RELATIONSHIP = "node", "relationship"
IDENTITY = "(host)", "(inventory)", "(source)", "(target)"
"""The properties, beside the template's own, whose change makes it another."""
SECRET_NAME = re.compile(r"(password|passwd|pwd|secret|token|credential|private_key)$", re.IGNORECASE)
"""TOSCA marks nothing as hidden, so names have to tell."""
