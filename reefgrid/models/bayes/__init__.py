"""Bayesian beta regression with Gaussian processes and tensor-product splines."""
