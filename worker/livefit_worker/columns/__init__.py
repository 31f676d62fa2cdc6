"""Records and their fields, a column at a time."""
