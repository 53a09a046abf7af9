"""Probes for `check`, reruns for `prove`."""
