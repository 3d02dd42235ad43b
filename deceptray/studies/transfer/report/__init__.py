"""The transfer study's report. `outline.py` puts it together."""
