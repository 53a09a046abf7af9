"""Choosing and reserving GPUs, starting the job, writing its record."""
