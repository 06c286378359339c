"""Maximum likelihood and posterior modes of one-trait models, by Newton's method in NumPy."""
