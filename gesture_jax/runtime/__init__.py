"""What every layer may use: hosts, paths and object stores, cores, and the bounds of settings."""
