"""Trains and scores one of the three networks of the second person extractor."""
