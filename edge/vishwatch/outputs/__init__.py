"""The consumers of events. The dispatcher runs each in a thread of its own."""
