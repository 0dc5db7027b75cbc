"""Test material that needs only NumPy, so that it also runs where TensorFlow is absent."""
