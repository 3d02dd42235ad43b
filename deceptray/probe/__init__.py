"""numpy, scipy and scikit-learn only: `Probe` and its kinds, folds, the solver, and conditions A, B and C."""
