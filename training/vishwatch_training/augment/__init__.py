"""Simulation of lines, phones and rooms. No effect depends on the label."""
