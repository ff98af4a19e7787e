"""The printed account of an analysis."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from unlabeled_cli.link.analysis import Analysis


def summarise(analysis: Analysis) -> str:
    """The data, the method, a table of coefficients for each response, and the pairs."""
    choice = analysis.choice
    sections = [[*_data(analysis), f"Method: {choice.method}, because {choice.reason}."]]
    tables = analysis.coefficients.groupby("response", sort=False)
    for (name, table), variance in zip(tables, np.diag(analysis.estimate.noise), strict=True):
        known = analysis.identified and np.isfinite(variance)
        noise = f" (noise standard deviation {np.sqrt(variance):.4g})" if known else ""
        sections.append([f"Response: {name}{noise}", *_coefficients(table)])
    sections += [list(_notes(analysis)), list(_pairs(analysis))]
    return "".join("\n".join(map(_printable, lines)) + "\n\n" for lines in sections).removesuffix(
        "\n"
    )


def _printable(text: str) -> str:
    """A line break or an escape code in a user's name must not act on the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def _data(analysis: Analysis) -> Iterator[str]:
    data = analysis.data
    line = f"Data: {len(data.Y):,} links in {data.responses.table.source}"
    if not data.linked:
        line = (
            f"Data: {len(data.features.reasons):,} rows in {data.features.table.source} and "
            f"{len(data.responses.reasons):,} in {data.responses.table.source}"
        )
    sizes = data.sizes[np.unique(data.response_blocks[~data.safe])]
    if analysis.request.block and len(sizes):
        line += f"; {len(sizes):,} blocks of {sizes.min():,} to {sizes.max():,} rows"
    yield line + (f"; {data.safe.sum():,} safe." if data.safe.any() else ".")


def _coefficients(table: pd.DataFrame) -> Iterator[str]:
    rows = [["Term", "Estimate", "Std. error", "95% low", "95% high", "p", "Naive"]]
    for row in table.itertuples():
        numbers = _numbers(
            row.std_error, [row.estimate, row.std_error, row.ci_low, row.ci_high, row.naive]
        )
        p = 2 * ndtr(-abs(row.estimate) / row.std_error) if row.std_error > 0 else np.nan
        p_text = "-" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
        rows.append([_printable(row.term), *numbers[:4], p_text, numbers[4]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for term, *cells in rows:
        right = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join(["", term.ljust(widths[0]), *right])


def _numbers(error: float, values: list[float]) -> list[str]:
    """To the decimal place of the standard error's third digit."""
    layout = f".{max(2 - int(np.floor(np.log10(error))), 0)}f" if 1e-5 < error < 1e9 else ".5g"
    return ["-" if np.isnan(value) else format(value, layout) for value in values]


def _notes(analysis: Analysis) -> Iterator[str]:
    data = analysis.data
    if data.terms.references:
        yield f"Reference levels: {', '.join(data.terms.references)}."
    pairs = "the given links" if data.linked else "arbitrary pairs within blocks, averaged"
    yield f"Naive: least squares on {pairs}."
    if analysis.request.errors == "pldamixture":
        yield "Standard errors are pldamixture's, which leave out the safe rows."
    elif analysis.coefficients.std_error.notna().any():
        yield "Standard errors allow for wrong pairs."
        if analysis.choice.method == "mixture" and data.safe.any():
            yield "They use the safe rows, unlike pldamixture's (see --errors)."
    if analysis.coefficients.std_error.isna().any():
        yield "A dash marks what the data or the method cannot determine: see the warnings."


def _pairs(analysis: Analysis) -> Iterator[str]:
    data, matches = analysis.data, analysis.matches
    if np.isfinite(analysis.estimate.mismatch_rate):
        yield _mismatch_rate(analysis)
    line = f"Pairs: {len(matches):,}"
    if data.linked:
        line += f", of which {(matches.response_row != matches.feature_row).sum():,} re-matched"
    if analysis.identified and matches.probability.notna().all():
        line += (
            f"; about {matches.probability.sum():,.0f} are right, and "
            f"{(matches.probability >= 0.9).sum():,} have probability 0.9 or more"
        )
    yield line + "."
    for (side, reason), count in analysis.unmatched.groupby(["side", "reason"]).size().items():
        yield f"Unmatched {side}: {count:,} ({reason}), listed in unmatched.csv."


def _mismatch_rate(analysis: Analysis) -> str:
    data, rate = analysis.data, analysis.estimate.mismatch_rate
    line = f"Estimated mismatch rate: {rate:.1%} of the {'given links' if data.linked else 'pairs'}"
    if not analysis.identified:
        return f"{line}, but not reliable: see the warnings."
    margin = ndtri(0.975) * analysis.estimate.mismatch_rate_error
    if margin > 0 and analysis.request.mismatch_rate is None:
        line += f" (95% interval {max(rate - margin, 0):.1%} to {min(rate + margin, 1):.1%})"
    if 0 < data.safe.mean() < 1:
        pairs = len(analysis.matches)
        line += f"; {rate * pairs / max(pairs - data.safe.sum(), 1):.1%} of those that are not safe"
    return line + "."
