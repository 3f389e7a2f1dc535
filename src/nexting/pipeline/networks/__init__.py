"""`nexting network`: steps from a world or a file → a network → its score."""
