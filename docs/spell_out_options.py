"""Lets the reference, which reads source without running it, list options as `help` does."""

import inspect

import griffe

import napari_bayes_us as bus


class SpellOutOptions(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if any(each.callable_path.endswith(".takes") for each in func.decorators):
            running = getattr(bus, func.name)
            func.docstring.value = inspect.getdoc(running)
            del func.parameters["options"]
            for name, keyword in inspect.signature(running).parameters.items():
                if name not in func.parameters:
                    func.parameters[name] = griffe.Parameter(
                        name,
                        annotation=inspect.formatannotation(keyword.annotation),
                        kind=griffe.ParameterKind.keyword_only,
                        default=repr(keyword.default),
                    )
