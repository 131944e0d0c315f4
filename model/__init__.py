"""Predictors, the backbones and heads that they are made of, and the folders that store them."""
