"""The SQLite event store: call history, and alerts that await delivery."""
