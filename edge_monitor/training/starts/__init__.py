"""Finds where the cycles of a recording with no marks start. `find.py` joins the steps."""
