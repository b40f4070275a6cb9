"""The baseline method: gradient-boosted trees on MFCC and FFT features."""
