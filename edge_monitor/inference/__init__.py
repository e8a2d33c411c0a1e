"""From windows to judgements.

`model.py` picks the detector for a bundle's kind. A trained detector works in three stages:

1. `screening.py` normalizes a window, checks each sensor and measures how unusual the whole is.
   It uses `features.py`, `profile.py`, `resolution.py` and `switches.py`.
2. `triage.py` refuses what can get no verdict, with `rest.py`, `timing.py` and `skew.py`.
3. `anomaly.py` or `classifier.py` decides. The other modules are the classifier's steps.

`health.py` then turns the judgement into the health message.
"""
