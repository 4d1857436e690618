"""Long videos and cameras: frames, then moments, then windows, then events."""
