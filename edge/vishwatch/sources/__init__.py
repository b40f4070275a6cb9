"""The inputs of the daemon. Each yields CallStarted, AudioBlock and CallEnded from a thread of its own."""
