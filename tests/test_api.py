"""The public docstrings are valid numpydoc, and docs/api.md shows them as they are now."""

import ast
import inspect

import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate

from docs import make_api

WAIVED = {
    *("ES01", "SA01"),  # An extended summary and See Also are optional.
    *("PR08", "RT04"),  # A description may start with a symbol such as γ, and not a capital.
    "RT02",  # A lone result may be named, as in scikit-learn.
}
NO_EXAMPLES, UNDOCUMENTED_PARAMETERS = "EX01", "PR01"

OBJECTS = make_api.public_objects()
METHODS = {
    method.__qualname__: method
    for owner in OBJECTS.values()
    for method in make_api.public_methods(owner).values()
}
RESULTS = make_api.result_types()


def check_docstring(thing, *waived):
    errors = validate(get_doc_object(thing, config={"show_class_members": False}))["errors"]
    found = [f"{code} {text}" for code, text in errors if code not in {*WAIVED, *waived}]
    found += wrong_defaults(thing)
    assert not found, "\n".join(found)


def wrong_defaults(thing):
    """A type must end in "default=" and a Python literal, exactly where there is a default."""
    for names, kind, _ in make_api.parsed(thing)["Parameters"]:
        parameters = inspect.signature(thing).parameters
        for name in set(names.split(", ")).intersection(parameters):
            default, stated = parameters[name].default, kind.partition("default=")[2]
            if (ast.literal_eval(stated) if stated else inspect.Parameter.empty) != default:
                yield f'The type of "{name}" does not state its true default: {parameters[name]}'


@pytest.mark.parametrize("name", OBJECTS)
def test_a_public_class_or_function_has_a_whole_docstring_with_an_example(name):
    check_docstring(OBJECTS[name])
    assert any(line.startswith(">>>") for line in make_api.parsed(OBJECTS[name])["Examples"])


@pytest.mark.parametrize("name", METHODS)
def test_a_public_method_has_a_whole_docstring(name):
    check_docstring(METHODS[name], NO_EXAMPLES)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_type_describes_each_of_its_fields(name):
    kind = RESULTS[name]
    check_docstring(kind, NO_EXAMPLES, UNDOCUMENTED_PARAMETERS)
    attributes = make_api.parsed(kind)["Attributes"]
    described = {name for item in attributes if item.desc for name in item.name.split(", ")}
    fields = set(make_api.field_names(kind))
    assert not fields - described, "Attributes does not describe these fields"
    assert not described - fields - set(dir(kind)), "Attributes names what the type lacks"


def test_the_reference_reaches_inherited_methods_conditional_ones_and_results():
    page = make_api.page()
    for name in ("PairwiseLoss.forward", "ContextSVC.predict_proba", "Dataset", "Interval"):
        assert f"### `{name}`" in page
    assert "ContextSVC.set_params" not in page


def test_the_page_is_current():
    is_current = make_api.PAGE.read_text(encoding="utf-8") == make_api.page()
    assert is_current, "docs/api.md is out of date. Run: python docs/make_api.py"
