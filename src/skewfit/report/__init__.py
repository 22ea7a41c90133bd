"""The tables and plots that reports are built from."""
