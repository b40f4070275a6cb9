"""Builds training data: labelled clips from clones, generated fakes and denoised copies."""
