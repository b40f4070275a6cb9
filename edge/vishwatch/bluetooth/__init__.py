"""The hands-free unit. Its carrier is a process apart from the daemon, which only reads its tap."""
