"""Tile coding one tile at a time, in Python's own integers."""

import math


def tile_coordinates(point, ranges, tiles, shifts, wrap):
    """For each tiling, the coordinates of the tile that holds the point."""
    found = []
    for tiling in range(len(shifts[0])):
        coordinates = []
        for signal, (value, (low, high)) in enumerate(zip(point, ranges, strict=True)):
            fraction = (value - low) / (high - low)
            fraction = fraction % 1 if wrap[signal] else min(max(fraction, 0), 1 - 1e-12)
            tile = math.floor(fraction * tiles[signal] + shifts[signal][tiling])
            coordinates.append(tile % tiles[signal] if wrap[signal] else tile)
        found.append((tiling, *coordinates))
    return found
