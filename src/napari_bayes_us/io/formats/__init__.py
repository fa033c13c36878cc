"""One module for each file format, listed in `io.registry`."""
