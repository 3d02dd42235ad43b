"""Putting facts to a model, taking its lens measures and judging its answers. The lens and steering share this."""
