"""Clip in, arrays out."""
