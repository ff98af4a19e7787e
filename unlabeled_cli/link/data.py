"""The analyst's files as the arrays of a regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigexp.errors import InputError
from sigexp.io.tables import Table, read_table
from unlabeled_cli.link.records import (
    NO_BLOCK,
    Records,
    check_shared_blocks,
    find_safe_pairs,
    has_column,
    number_blocks,
)
from unlabeled_cli.link.request import Request
from unlabeled_cli.link.terms import Terms, find_dependences, make_terms

SPARE_ROWS = 3


@dataclass(frozen=True, eq=False)
class LinkData:
    """Features and responses that pair up within blocks. In one table, row i is a given link."""

    linked: bool
    features: Records
    responses: Records
    terms: Terms
    response_names: list[str]
    Y: np.ndarray
    feature_blocks: np.ndarray
    """Numbered from 0 without gaps. A safe pair is a block of its own."""
    response_blocks: np.ndarray
    safe: np.ndarray
    """For each response."""
    match_predictors: np.ndarray | None

    @cached_property
    def dependences(self) -> dict[int, list[int]]:
        """The terms that are left out as combinations of others, with those others."""
        return find_dependences(self.terms.matrix)

    @cached_property
    def kept(self) -> np.ndarray:
        """The positions among `terms` of the columns of B."""
        return np.delete(np.arange(len(self.terms.names)), list(self.dependences))

    @cached_property
    def B(self) -> np.ndarray:
        """The design matrix, of full rank."""
        return np.ascontiguousarray(self.terms.matrix[:, self.kept])

    @cached_property
    def sizes(self) -> np.ndarray:
        """For each block, its number of feature rows and of responses."""
        return np.column_stack(
            [np.bincount(self.feature_blocks), np.bincount(self.response_blocks)]
        )

    @cached_property
    def doubtful(self) -> np.ndarray:
        """The responses that have more than one possible partner, or a rival for theirs."""
        return self.sizes.max(axis=1)[self.response_blocks] > 1


def load(request: Request) -> LinkData:
    """Read and check every cell that the fit will use."""
    first = read_table(request.file, request.table_options)
    second = read_table(request.responses, request.table_options) if request.responses else first
    if not has_column(first, request.x[0]) and has_column(second, request.x[0]):
        raise InputError(
            f"--x: {request.x[0]!r} is in {second.source}, not in {first.source}. Give the "
            "features file first and the responses file second."
        )
    x, y = _resolve(first, request.x, "--x"), _resolve(second, request.y, "--y")
    predictors = _resolve(first, request.match_predictors, "--match-predictors")
    categorical = _resolve(first, request.categorical, "--categorical")
    for name in set(categorical) - {*x, *predictors}:
        raise InputError(f"--categorical: {name!r} is not among --x. Name it there too.")
    if request.linked:
        for name in set(y) & {*x, *predictors, *map(first.resolve, request.block)}:
            raise InputError(
                f"--y: {name!r} is also a feature, a match predictor or a blocking column. "
                "Give it one role."
            )

    feature_id, response_id = _share(request.id, first, second)
    feature_safe, response_safe = _share([request.safe] if request.safe else [], first, second)
    used = [[*x, *predictors, *filter(None, [feature_safe])], [*y, *filter(None, [response_safe])]]
    if request.linked:
        features = Records.of(first, used[0] + used[1], request.block, feature_id)
        response_ids = Records.of(first, [], [], response_id).ids
        responses = Records(features.table, response_ids, features.keys, features.reasons)
    else:
        features = Records.of(first, used[0], request.block, feature_id)
        responses = Records.of(second, used[1], request.block, response_id)

    feature_blocks, response_blocks = number_blocks(features, responses)
    feature_rows, response_rows = _safe_pairs(request, features, responses)
    feature_blocks[feature_rows] = response_blocks[response_rows] = -1 - np.arange(
        len(feature_rows)
    )
    shared = np.intersect1d(feature_blocks, response_blocks)
    if not request.linked:
        check_shared_blocks(features, responses, request.block, len(shared) > 0)
    lone_features = ~np.isin(feature_blocks, shared)
    lone_responses = ~np.isin(response_blocks, shared)
    features = features.without(lone_features, NO_BLOCK)
    responses = responses.without(lone_responses, NO_BLOCK)

    data = LinkData(
        linked=request.linked,
        features=features,
        responses=responses,
        terms=make_terms(features.table, x, categorical, request.intercept),
        response_names=y,
        Y=responses.table.numbers(y),
        feature_blocks=np.searchsorted(shared, feature_blocks[~lone_features]),
        response_blocks=np.searchsorted(shared, response_blocks[~lone_responses]),
        safe=response_blocks[~lone_responses] < 0,
        match_predictors=(
            make_terms(features.table, predictors, categorical, True).matrix[:, 1:]
            if predictors
            else None
        ),
    )
    _check_enough(data)
    return data


def _resolve(table: Table, names: Sequence[str], flag: str) -> list[str]:
    resolved = [table.resolve(name) for name in names]
    for name in resolved:
        if resolved.count(name) > 1:
            raise InputError(f"{flag}: {name!r} is named twice. Name it once.")
    return resolved


def _share(names: Sequence[str], first: Table, second: Table) -> Sequence[str | None]:
    """A column for each side: two names are one each, and one name is for whichever has it."""
    if len(names) == 2:
        return first.resolve(names[0]), second.resolve(names[1])
    if not names:
        return None, None
    if not has_column(second, names[0]):
        return first.resolve(names[0]), None
    return (names[0] if has_column(first, names[0]) else None), names[0]


def _safe_pairs(request: Request, features: Records, responses: Records) -> list[np.ndarray]:
    if request.safe and not request.linked:
        return find_safe_pairs(features, responses, request.safe)
    safe = features.table.flags(request.safe) if request.safe else np.zeros(len(features.table))
    return [np.flatnonzero(np.logical_or(safe, request.mismatch_rate == 0))] * 2


def _check_enough(data: LinkData) -> None:
    pairs, terms = data.sizes.min(axis=1).sum(), len(data.terms.names)
    needed = terms + len(data.response_names) + SPARE_ROWS
    if pairs < needed:
        raise InputError(
            f"{data.responses.table.source}: {pairs} pairs are too few for {terms} terms. "
            f"Use at least {needed}, or fewer features."
        )
    if not len(data.kept):
        raise InputError("--x: every feature is zero in every row. Choose others.")
    with_constant = np.column_stack([np.ones(len(data.Y)), data.Y - data.Y[0]])
    for index in find_dependences(with_constant):
        raise InputError(
            f"--y: {data.response_names[index - 1]!r} is constant, or a combination of the "
            "responses before it. Leave it out."
        )
