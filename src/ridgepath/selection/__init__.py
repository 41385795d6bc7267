"""Choose the splits, the engine, the method and how far to go along it."""
