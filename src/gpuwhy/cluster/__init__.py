"""Jobs of many tasks: their hangs, and what sets one node apart."""
