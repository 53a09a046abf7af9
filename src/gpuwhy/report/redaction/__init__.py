"""Finds and hides what is private in a report that is to be shared."""
