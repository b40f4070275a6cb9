"""Measurements of an installation: its speed and its input levels."""
