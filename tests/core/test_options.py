"""An option is declared once, and is the same in Python, editors, the command and settings."""

import inspect
import pickle
import pydoc
from argparse import ArgumentParser

import jedi
import pytest
import write_keywords

import napari_bayes_us as bus
from napari_bayes_us.cli.flags import add_options, given_options
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.study.settings import read_settings

each_function = pytest.mark.parametrize("function", write_keywords.functions_with_options())


def completions(code):
    script = jedi.Script(
        f"import napari_bayes_us as bus\n{code}", environment=jedi.InterpreterEnvironment()
    )
    return {each.name for each in script.complete()}


def test_an_editor_completes_every_public_name():
    assert set(bus.__all__) <= completions("bus.")


@each_function
def test_an_editor_completes_every_option(function):
    assert {f"{name}=" for name in function.options.specs()} <= completions(
        f"bus.{function.__name__}(scan, "
    )


@each_function
def test_help_and_the_signature_have_every_option(function):
    keywords = inspect.signature(function).parameters
    text = " ".join(pydoc.render_doc(function).split())
    for name, spec in function.options.specs().items():
        assert keywords[name].default == spec.default
        assert spec.help in text or name in inspect.getargs(function.__code__).args


def test_type_checkers_know_every_option():
    written = write_keywords.PATH.read_text(encoding="utf-8")
    assert written == write_keywords.source(), "Run python tests/write_keywords.py"


def from_the_command(name, text):
    add_options(parser := ArgumentParser(), SegmentOptions)
    arguments = parser.parse_args([f"--{name}", text])
    return getattr(SegmentOptions(**given_options(arguments, SegmentOptions)), name)


def from_settings(name, text):
    return read_settings({"segment": {name: text}})["segment"][name]


@pytest.mark.parametrize("read", [from_the_command, from_settings])
@pytest.mark.parametrize(
    ("name", "text", "meant"),
    [
        ("classes", " 3", 3),
        ("classes", "3.0", 3),
        ("classes", "Auto ", "auto"),
        ("iterations", "1e3", 1000),
        ("beta", "1", 1.0),
        ("beta", "0.8", 0.8),
        ("seed", str(2**62 + 1), 2**62 + 1),
        ("checkpoint", "007", "007"),
    ],
)
def test_text_means_the_same_everywhere(read, name, text, meant):
    value = read(name, text)
    assert (value, type(value)) == (meant, type(meant))


@pytest.mark.parametrize("read", [from_the_command, from_settings])
@pytest.mark.parametrize("text", ["2.5", "nan", "inf", "", "three", "1"])
def test_nonsense_is_refused_everywhere(read, text):
    with pytest.raises(bus.InputError, match="classes must be a whole number from 2 to 16"):
        read("classes", text)


def test_a_misspelt_option_is_named():
    with pytest.raises(bus.InputError, match="Did you mean 'chains'"):
        SegmentOptions(chain=2)


def test_options_can_go_to_another_process():
    options = SegmentOptions(classes=4)
    assert pickle.loads(pickle.dumps(options)) == options
