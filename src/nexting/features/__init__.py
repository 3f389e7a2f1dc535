"""Features: sparse rows, tile coding, moving averages and scaling."""
