"""What a user's own steps cost a table, and the memory of a join."""
