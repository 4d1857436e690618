"""A saved model as files that run without this package."""
