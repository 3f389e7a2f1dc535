"""`nexting sweep` and `nexting reproduce`: long studies that run in parts, and can be resumed."""
