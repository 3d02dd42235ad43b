"""The steering study's report. `outline.py` puts it together."""
