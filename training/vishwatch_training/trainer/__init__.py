"""Run configurations, and the training loop that executes them."""
