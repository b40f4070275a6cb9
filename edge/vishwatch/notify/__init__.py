"""Notifications: their wording, and the services that carry them."""
