"""Block grids, outlines, and joining objects across block borders."""
