"""The ladder's report. `outline.py` puts it together."""
