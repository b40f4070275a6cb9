"""The long-running service: from sources, through the core, to outputs."""
