"""File readers and the encoding of stored frames."""
