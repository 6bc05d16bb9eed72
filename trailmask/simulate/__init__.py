"""Simulated skies, trails and the things that look like trails."""
