"""The search space of the paper's TPE search, and hyperopt's suggestion of a point in it."""

import math
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import hyperopt
import numpy as np
from hyperopt import hp, tpe
from hyperopt.pyll import scope

from skewfit.svm.setting import Search, Setting, gamma_for

C_RANGE = (2.0**-6, 2.0**20)
GAMMA_RANGE = (1e-3, 30.0)
"""As multiples of the default γ, which is 1/d for standardised features."""

_KERNEL_PRIORS = {"rbf": 0.55, "poly": 0.2, "linear": 0.15, "sigmoid": 0.1}
_FEATURE_SHARE_PRIORS = {1.0: 0.7, 0.75: 0.1, 0.5: 0.1, 0.25: 0.1}
_GROUP_PRIOR = 0.8
_RANDOM_TRIALS = 12


class Suggestion(NamedTuple):
    """A setting to try, and hyperopt's record of that trial."""

    setting: Setting
    record: dict[str, Any]


class SearchSpace:
    """The settings that TPE may suggest. Only the constructor's arguments are pickled."""

    def __init__(self, start: Setting, search: Search) -> None:
        self.start = start
        self.search = search
        self._expression = hyperopt.pyll.as_apply(build_search_space(start, search))
        self._domain = hyperopt.Domain(None, self._expression)

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchSpace, (self.start, self.search)

    def suggest_trial(self, records: hyperopt.Trials, seed: int) -> Suggestion:
        """Return the next trial, given the finished ones."""
        (record,) = tpe.suggest(
            [len(records)],
            self._domain,
            records,
            seed,
            n_startup_jobs=_RANDOM_TRIALS,
            verbose=False,
        )
        point = hyperopt.space_eval(self._expression, hyperopt.base.spec_from_misc(record["misc"]))
        return Suggestion(build_setting(point, self.start, self.search), record)


def build_search_space(start: Setting, search: Search) -> dict[str, Any]:
    """Return hyperopt's space, in which each kernel brings only the parameters that it has."""

    def build_lognormal(label: str, center: float, spread: float) -> Any:
        return hp.lognormal(label, math.log(center), spread)

    def build_branch(kernel: str) -> dict[str, Any]:
        known = kernel == start.kernel
        gamma = start.gamma if known else gamma_for(kernel, search.default_gamma)
        parameters = {"C": build_lognormal(f"{kernel} C", start.C if known else 1.0, 2.0)}
        if kernel != "linear":
            parameters["gamma"] = build_lognormal(f"{kernel} gamma", gamma, 1.0)
        if kernel == "poly":
            parameters["degree"] = hp.choice("degree", range(1, 6))
        if kernel in ("poly", "sigmoid"):
            low, high = (0, 2) if kernel == "poly" else (-1, 1)
            parameters["coef0"] = hp.uniform(f"{kernel} coef0", low, high)
        return {"kernel": kernel} | _drop_keys(parameters, search.fixed)

    if "kernel" in search.fixed:
        kernel = build_branch(search.fixed["kernel"])
    else:
        priors = _KERNEL_PRIORS | {start.kernel: _KERNEL_PRIORS["rbf"]}
        total = sum(priors.values())
        kernel = hp.pchoice(
            "kernel", [(p / total, build_branch(name)) for name, p in priors.items()]
        )
    rest = {
        "feature_share": hp.pchoice(
            "share", [(p, share) for share, p in _FEATURE_SHARE_PRIORS.items()]
        ),
        "balance": hp.pchoice("balance", [(0.75, False), (0.25, True)]),
    }
    if start.groups:
        rest["groups"] = _build_group_choice(start.groups)
    return {"svm": kernel} | _drop_keys(rest, search.fixed)


def build_setting(sample: dict[str, Any], start: Setting, search: Search) -> Setting:
    """Return the setting for a point of the search space, with C and γ clipped to their ranges."""
    values = _drop_keys(sample, {"svm": None}) | sample["svm"]
    if "C" in values:
        values["C"] = float(np.clip(values["C"], *C_RANGE))
    if "gamma" in values:
        default_gamma = gamma_for(values["kernel"], search.default_gamma)
        values["gamma"] = float(
            default_gamma * np.clip(values["gamma"] / default_gamma, *GAMMA_RANGE)
        )
    return replace(start, **values)


def _build_group_choice(groups: tuple[str, ...]) -> Any:
    """Return hyperopt's expression for a choice of groups, in which some group is always in."""
    priors = [(_GROUP_PRIOR, True), (1 - _GROUP_PRIOR, False)]
    flags = [hp.pchoice(f"use {group}", priors) for group in groups]

    def select_groups(*used: bool) -> tuple[str, ...]:
        return tuple(compress(groups, used)) or groups

    return scope.call(select_groups, tuple(flags))


def _drop_keys(entries: dict[str, Any], excluded: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if name not in excluded}
