"""Super-resolution spectral line estimation by Sparse Bayesian Learning."""
