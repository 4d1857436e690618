"""21 landmarks of each hand, from RGB. `clip.py` reads whole clips and `tracker.py` single frames."""
