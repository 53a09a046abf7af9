"""Bytes to facts: reading inputs, and one module of messages per source."""
