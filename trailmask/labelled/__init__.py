"""Folders of frames with known trails: reading them, and scoring the detector on them."""
