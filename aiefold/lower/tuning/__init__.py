"""Rewrites of a design that may make it faster, as pure functions on the model."""
