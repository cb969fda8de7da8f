"""Tissue, vessels and their density in bright-field slides."""
