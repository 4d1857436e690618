"""Which network, sampling and schedule each stream gets."""
