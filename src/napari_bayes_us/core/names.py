"""Names of and in files."""


def legible(text: str) -> str:
    r"""`text` with the bytes of a file name that are not UTF-8 spelt out, as in "M\xfcller"."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def figure_title(kind: str) -> str:
    """The title in a figure's file, which tells it from a scan that is also a PNG."""
    return f"bayes-us {kind}"
