"""What setup.py needs to build the op library."""
