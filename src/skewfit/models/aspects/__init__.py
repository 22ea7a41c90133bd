"""Fitted models of aspect terms and their sentiment."""
