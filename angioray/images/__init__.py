"""Open any image, and read a region of it at a scale."""
