"""Turn data into a small spectral problem, by factorising it or by Lanczos."""
