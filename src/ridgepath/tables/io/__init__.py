"""Readers, which convert bytes and data frames to a ``Frame`` or a ``MatrixFile``."""
