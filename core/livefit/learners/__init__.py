"""The learners that a model can run: the exact one, and river's beside it."""
