"""The error that users are meant to read."""


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy.

    Examples:
        >>> import napari_bayes_us as bus
        >>> try:
        ...     bus.simulate_skin(shape=(60,))
        ... except bus.InputError as error:
        ...     print(error)
        shape must be two or three positive whole numbers, not (60,).
    """
