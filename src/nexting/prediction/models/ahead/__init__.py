"""The value exactly n rows ahead, for models that predict only weighted means."""
