"""Built datasets, protocols and the input pipeline."""
