"""From a path to a table of cells. It knows formats, and nothing of the kinds of columns."""
