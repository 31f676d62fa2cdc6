"""How each row is predicted, weighted and learnt, and how its prediction is scored."""
