"""Rewrites of an exported graph that compute its large layers in 8 bits."""
