"""21 landmarks of each hand, from RGB. `clip.py` takes whole clips, and `tracker.py` single frames."""
