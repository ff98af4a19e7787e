"""From a request to tables of results."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from unlabeled_cli.link.data import LinkData, load
from unlabeled_cli.link.diagnostics import diagnose
from unlabeled_cli.link.fitting import Choice, Estimate, choose_method, fit, naive_fit
from unlabeled_cli.link.identification import ALL, Doubt
from unlabeled_cli.link.records import EXTRA, Records
from unlabeled_cli.link.request import Request


@dataclass(frozen=True, eq=False)
class Analysis:
    """Everything that `sigexp link` prints and writes."""

    request: Request
    data: LinkData
    choice: Choice
    estimate: Estimate
    identified: bool
    """False if a warning withholds every standard error."""
    warnings: list[str]
    coefficients: pd.DataFrame
    matches: pd.DataFrame
    unmatched: pd.DataFrame


def analyse(request: Request) -> Analysis:
    """Read, fit and check. Warnings are returned, so that they are kept with the results."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            data = load(request)
            choice = choose_method(request, data)
            estimate = fit(choice.method, request, data)
    except Exception:
        for warning in caught:  # They may explain the error.
            warnings.warn(warning.message, stacklevel=2)
        raise
    doubts = diagnose(request, data, choice.method, estimate)
    messages = [str(warning.message) for warning in caught] + [doubt.message for doubt in doubts]
    return Analysis(
        request=request,
        data=data,
        choice=choice,
        estimate=estimate,
        identified=all(doubt.withhold != ALL for doubt in doubts),
        warnings=list(dict.fromkeys(messages)),
        coefficients=_coefficients(data, estimate, doubts),
        matches=_matches(data, estimate),
        unmatched=_unmatched(data, estimate),
    )


def _coefficients(data: LinkData, estimate: Estimate, doubts: list[Doubt]) -> pd.DataFrame:
    errors = estimate.errors.copy()
    for doubt in doubts:
        if doubt.withhold is not None:
            errors[doubt.withhold] = np.nan
    margin = ndtri(0.975) * errors
    values = {
        "estimate": estimate.coef,
        "std_error": errors,
        "ci_low": estimate.coef - margin,
        "ci_high": estimate.coef + margin,
        "naive": naive_fit(data),
    }
    d, m = len(data.terms.names), len(data.response_names)
    table = pd.DataFrame(
        {"response": np.repeat(data.response_names, d), "term": data.terms.names * m}
    )
    for name, matrix in values.items():
        with_collinear = np.full((d, m), np.nan)
        with_collinear[data.kept] = matrix
        table[name] = with_collinear.T.ravel()
    return table


def _matches(data: LinkData, estimate: Estimate) -> pd.DataFrame:
    paired = estimate.partner >= 0
    table = pd.DataFrame(
        {
            "response_row": data.responses.table.rows[paired],
            "feature_row": data.features.table.rows[estimate.partner[paired]],
            "probability": estimate.probability[paired].round(6),
        }
    )
    for side, records in (("response", data.responses), ("feature", data.features)):
        if records.ids is not None:
            table[f"{side}_id"] = records.ids[table[f"{side}_row"]]
    if estimate.link_probability is not None:
        table["given_link_probability"] = estimate.link_probability[paired].round(6)
    return table


def _unmatched(data: LinkData, estimate: Estimate) -> pd.DataFrame:
    spare = ~np.isin(np.arange(len(data.B)), estimate.partner)
    sides = [_left_out("features", data.features.without(spare, EXTRA))]
    sides.append(_left_out("responses", data.responses.without(estimate.partner < 0, EXTRA)))
    return pd.concat(sides, ignore_index=True)


def _left_out(side: str, records: Records) -> pd.DataFrame:
    rows = np.flatnonzero(records.reasons != "")
    return pd.DataFrame(
        {
            "side": side,
            "row": rows,
            "id": "" if records.ids is None else records.ids[rows],
            "block": [" | ".join(key) for key in records.keys[rows]],
            "reason": records.reasons[rows],
        }
    )
