"""The target person of an RGB clip: their cut-out, body parts and 3D pose."""
