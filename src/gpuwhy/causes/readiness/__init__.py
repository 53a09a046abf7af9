"""Judges, before any job has run, whether one would work. `host` and the probes observe; nothing here opens a file."""
