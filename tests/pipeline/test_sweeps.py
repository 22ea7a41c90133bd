"""The grid that a sweep's run is given. test_ui.py runs whole sweeps."""

from pathlib import Path

import pytest
import yaml
from prefect.exceptions import ParameterTypeError
from prefect.utilities.callables import parameter_schema

from flows.sweep import sweep, with_grid
from skewfit import InputError

PARAMS = yaml.safe_load((Path(__file__).parents[2] / "params.yaml").read_text())
HINT = parameter_schema(sweep.fn).properties["grid"]["description"]


@pytest.mark.parametrize(
    "grid",
    [HINT.partition("such as")[2], '{"svm.fixed.C": [1, 5]}', {"svm": {"fixed.C": [1, 5]}}],
    ids=["the hint's example", "JSON", "a dict"],
)
def test_a_runs_grid_replaces_that_of_the_params(grid):
    assert with_grid(PARAMS, grid).sweep.points() == [{"svm.fixed.C": 1}, {"svm.fixed.C": 5}]


@pytest.mark.parametrize("grid", [None, "", " \n", {}])
def test_an_empty_grid_means_that_of_the_params(grid):
    assert with_grid(PARAMS, grid).sweep.grid == PARAMS["sweep"]["grid"]


@pytest.mark.parametrize(
    ("grid", "fault"),
    [
        ("svm.fixed.c: [1, 5]", "Did you mean 'C'"),
        ("svm.fixed.C: [1, 5", "cannot be read"),
        ("svm.fixed.C = [1, 5]", "needs lines such as"),
        ("svm.fixed.C: 1, 5", "needs a list of values"),
        ("svm.fixed.C: [-1]", "greater than 0"),
        ("1: [2]", "string"),
        ("svm.fixed.C: [1]\nsvm.fixed.C: [5]", 'duplicate key "svm.fixed.C"'),
        ("svm.fixed.C: [1]\nsvm: {fixed.C: [5]}", "svm.fixed.C is given twice"),
    ],
)
def test_a_fault_in_a_runs_grid_is_blamed_on_it(grid, fault):
    with pytest.raises(InputError, match=f"(?s)^This run's grid.*{fault}") as error:
        with_grid(PARAMS, grid)
    assert "params.yaml" not in str(error.value)


def test_a_run_with_no_cores_is_refused():
    with pytest.raises(ParameterTypeError, match="or -1 for all"):
        sweep.validate_parameters({"cores": 0})


def test_a_fault_in_the_params_is_not_blamed_on_the_grid():
    with pytest.raises(InputError, match=r"^params\.yaml: seed"):
        with_grid(PARAMS | {"seed": -1}, "svm.fixed.C: [1, 5]")
