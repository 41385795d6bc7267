"""The scikit-learn classes and ``regularization_path``: validate, delegate, store."""
