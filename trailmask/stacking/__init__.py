"""Combining frames, on plain arrays: storing, levelling, clipping, reducing and aligning."""
