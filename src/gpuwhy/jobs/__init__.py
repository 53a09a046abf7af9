"""`explain --jobs`: finds a cluster's jobs, judges each, and compares them."""
