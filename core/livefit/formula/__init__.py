"""Formulas: their terms, and how they are parsed and spelt."""
