"""The error that users are meant to read."""


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""
