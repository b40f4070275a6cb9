"""`vishwatch setup`: its questions, the files that it writes, and the service."""
