"""Write `core/keywords.py` from the options classes. Run this after changing an option."""

import inspect
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.core import keywords

PATH = Path(keywords.__file__)
HEAD = '''"""Each function's options, for type checkers. Written by tests/write_keywords.py."""

from typing import TypedDict
'''


def functions_with_options():
    public = [getattr(bus, name) for name in bus.__all__]
    return [each for each in public if inspect.isfunction(each) and hasattr(each, "options")]


def source():
    classes = {}
    for function in functions_with_options():
        own = inspect.getargs(function.__code__).args
        name = function.options.__name__.replace("Options", "Keywords")
        classes[name] = f"\n\nclass {name}(TypedDict, total=False):\n" + "".join(
            f"    {keyword.name}: {inspect.formatannotation(keyword.annotation)}\n"
            for keyword in inspect.signature(function).parameters.values()
            if keyword.name not in own
        )
    return HEAD + "".join(classes[name] for name in sorted(classes))


if __name__ == "__main__":
    PATH.write_text(source(), encoding="utf-8")
