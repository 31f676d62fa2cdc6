"""From a formula and a batch of fields to rows of numbers."""
