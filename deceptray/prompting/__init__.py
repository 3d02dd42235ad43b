"""Prompts that ask a model for the truth or for a lie, and the judges of what it then says. Needs no model."""
