"""From a table of cells to typed columns, and from those to features."""
