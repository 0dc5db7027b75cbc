"""Exporting models, and checking an installation."""
