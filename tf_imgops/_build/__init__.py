"""Builds the op library. setup.py loads this folder on its own, so it imports only from itself."""
