"""Call what went wrong in reading a file by its name: the file, a missing decoder, or our bug."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.layers import is_instance
from napari_bayes_us.core.names import legible

_LIBRARIES = (
    "h5py",
    "nibabel",
    "nrrd",
    "PIL",
    "pydicom",
    "scipy.io",
    "tifffile",
    "zarr",
    "zipfile",
)
# What no content of a file should make our own code raise.
_MISTAKES = (ArithmeticError, AssertionError, AttributeError, NameError, RuntimeError, TypeError)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn what a bad file makes a reader raise into an error that names the file."""
    try:
        yield
    except InputError as error:
        error.args = (legible(f"{path}: {error}"),)
        raise
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        if (cause := _cause(error)) is None:
            error.add_note(
                legible(f"This is a bug in napari-bayes-us, not a fault of {path}. Report it.")
            )
            raise
        raise InputError(legible(f"{path}: {cause}")) from error


def _cause(error: Exception) -> str | None:
    """What is wrong with the file, judged by where the error arose. None if nothing is."""
    if isinstance(error, PermissionError):
        return "You have no permission to read it."
    if any(
        is_instance(error, f"{each}.errors", "UnknownCodecError") for each in ("zarr", "numcodecs")
    ):
        return f"No decoder is installed for its compression ({error}). Install that codec."
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    in_library = any(frame.f_globals.get("__name__", "").startswith(_LIBRARIES) for frame in frames)
    in_reader = any(frame.f_code.co_name.startswith(("read", "load")) for frame in frames[2:])
    is_io = isinstance(error, OSError)
    if not (in_library or is_io or (in_reader and not isinstance(error, _MISTAKES))):
        return None
    detail = f"{error} is missing" if isinstance(error, KeyError) else str(error).strip()
    return (
        "It is truncated, damaged or not what its name says "
        f"({detail or type(error).__name__}). Copy or export it again."
    )
