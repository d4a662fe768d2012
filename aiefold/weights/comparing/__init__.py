"""Comparing two models tensor by tensor, across formats."""
