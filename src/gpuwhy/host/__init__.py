"""This machine to facts: NVML, processes, libraries, the kernel log, limits."""
