"""Phantoms, prompts and a speed baseline. They import nothing of the product that they judge."""
