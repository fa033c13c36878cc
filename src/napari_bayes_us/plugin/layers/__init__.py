"""Scans, results and prompts as napari layers."""
