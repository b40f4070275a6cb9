"""Decoding of recordings and streams."""
