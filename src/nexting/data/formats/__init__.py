"""A reader for each format of table. `data/opening.py` chooses among them."""
