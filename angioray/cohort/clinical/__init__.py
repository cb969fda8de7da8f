"""Clinical tables: what became of each patient, and what else is known about them."""
