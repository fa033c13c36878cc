"""Text files and names as people save and type them."""

import re
import unicodedata
from codecs import BOM_BE, BOM_LE
from pathlib import Path

from napari_bayes_us.core.errors import InputError

LARGEST_TEXT = 50_000_000


def require_small(path: Path) -> None:
    if path.stat().st_size > LARGEST_TEXT:
        raise InputError(
            f"{path.name} is over {LARGEST_TEXT // 10**6} MB, too large for a case table or "
            "settings. Check that it is the file you meant."
        )


def read_text(path: Path) -> str:
    """A file's text, in any encoding that Excel and Notepad write."""
    require_small(path)
    content = path.read_bytes()
    try:
        return content.decode("utf-16" if content[:2] in (BOM_LE, BOM_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def plain(text: str) -> str:
    """Numbers and keywords without the wide letters and hard spaces of some keyboards."""
    return unicodedata.normalize("NFKC", text)


def keyword(text: str) -> str:
    """A heading or key in one spelling: "Depth-Axis" and "depthAxis" give "depthaxis"."""
    return re.sub(r"[\W_]+", "", plain(text).casefold())


def folded(text: str) -> str:
    """Equal for names that differ only in letter case or in how accents are stored."""
    return unicodedata.normalize("NFC", text).casefold()
