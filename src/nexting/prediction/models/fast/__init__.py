"""The `fast` model. Start with `model.py`."""
