"""The only code that touches ``X``. Centring, scaling, weights and folds are applied lazily."""
