"""Points and outlines that people drew in other tools."""
