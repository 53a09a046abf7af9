"""A report as text, JSON, Markdown or HTML."""
