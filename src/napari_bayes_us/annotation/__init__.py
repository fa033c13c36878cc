"""Outlining one lesion from prompts, and measuring it."""
