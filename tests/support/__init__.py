"""Test material. Only running.py and models.py need TensorFlow."""
