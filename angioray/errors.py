"""Errors that a user can act on. Each message names the file, the cause and the remedy."""


class AngiorayError(Exception):
    """Base of every error that angioray raises on purpose."""


class UsageError(AngiorayError):
    """The request as a whole cannot be carried out."""


class InputError(AngiorayError):
    """One file cannot be used. In a cohort it fails alone."""
