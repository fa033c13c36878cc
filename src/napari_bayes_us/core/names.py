"""File names as text."""


def legible(text: str) -> str:
    r"""`text` with the bytes of a file name that are not UTF-8 spelt out, as in "M\xfcller"."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
