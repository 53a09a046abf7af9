"""Finds the command that fits, for a job that ran out of memory with its ledger taken."""
