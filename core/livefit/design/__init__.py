"""From fields to values, and from values to the rows of the design matrix."""
