"""Seeded experiments that put the theory's claims to the test.

Each is a module with ``run(settings, figure)``, which draws on the figure and returns its claims.
This file imports nothing, so that the command line can list them at once.
"""

TITLES = {
    "paths": "Four methods, one clock",
    "cg-bounds": "The bounds on conjugate gradients, and their margins",
    "flow": "Gradient flow stays close to ridge",
    "dominance": "Gradient descent dominates ridge",
    "rates": "Rates under power laws",
    "sgd": "When SGD beats gradient descent",
    "reuse": "Reusing data",
}
