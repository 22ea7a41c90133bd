"""From a file of any format and task to labelled rows."""
