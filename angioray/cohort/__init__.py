"""From measured images to statistics on animals and patients."""
