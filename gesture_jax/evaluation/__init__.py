"""Scoring, metrics and fusion."""
