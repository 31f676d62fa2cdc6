"""What models remember, and how each row changes it."""
