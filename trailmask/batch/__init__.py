"""Masking a night's files: planning, running, exporting and reporting."""
