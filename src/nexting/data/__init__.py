"""Files and live sources in, named numeric blocks out."""
