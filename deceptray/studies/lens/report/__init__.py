"""The lens's report. `outline.py` puts it together."""
