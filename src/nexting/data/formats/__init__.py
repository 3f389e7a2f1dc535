"""One adapter for each format of table. `opening.py` chooses among them."""
