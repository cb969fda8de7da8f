"""Public training sets, read just as they download."""
