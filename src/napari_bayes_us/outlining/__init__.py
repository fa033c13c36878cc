"""From a user's prompts to one structure."""
