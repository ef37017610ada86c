"""Loan applicants whose true repayment probability is known, to hold explanations against."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
import pandas as pd

from shapframe._types import Floats, Ints
from shapframe.core import columns
from shapframe.core.boundary import takes_any_frame
from shapframe.core.links import LOGISTIC
from shapframe.errors import require_count, require_type, shown

LEGIT = ["income", "debt_ratio", "history", "late_payments", "employment"]
"""The only causes of repayment."""

FORM = [*LEGIT, "savings", "utilization", "accounts", "app_minute"]
"""The application form: the causes, three fields that follow them, and one of pure noise."""


def make_credit(
    n: int,
    *,
    seed: int | None = None,
    deployment: bool = False,
    minority_frac: float = 0.3,
    extended: bool = True,
) -> pd.DataFrame:
    """Draw loan applicants, their true repayment probability and whether they repaid.

    Parameters
    ----------
    n
        The number of applicants.
    seed
        The same seed gives the same applicants, whatever `deployment` and `extended` are.
    deployment
        Set `officer_flag` to 0. In historical data it leaks the outcome, but nobody has flagged a
        new applicant yet.
    minority_frac
        The chance that `group` is 1. The group shifts some causes and is not one itself.
    extended
        Add the four columns of `extend_credit`.

    Returns
    -------
    pandas.DataFrame
        The `LEGIT` columns, `officer_flag`, `group`, `p_true` and `repaid`, then the extensions.

    See Also
    --------
    true_logit : The function behind `p_true`.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(3, seed=0)
    >>> df[["income", "late_payments", "p_true", "repaid"]].round(2)
       income  late_payments  p_true  repaid
    0   54.17              0    0.54       0
    1   36.32              2    0.24       0
    2   51.54              0    0.88       1
    """
    require_count("n", n, 0)
    if not isinstance(minority_frac, Real) or not 0 <= minority_frac <= 1:
        raise ValueError(f"minority_frac must be a share from 0 to 1, not {shown(minority_frac)}.")
    require_type("deployment", deployment, int | np.bool_ | None, "True or False")
    require_type("extended", extended, int | np.bool_ | None, "True or False")

    rng = _generator(seed)
    group = (rng.random(n) < minority_frac).astype(np.int64)
    causes = _draw_causes(group, rng)
    p_true = LOGISTIC(true_logit(causes).to_numpy())
    repaid = rng.random(n) < p_true
    flagged = rng.random(n) < np.where(repaid, 0.05, 0.80)
    applicants = causes.assign(
        officer_flag=(flagged & (not deployment)).astype(np.int64),
        group=group,
        p_true=p_true,
        repaid=repaid.astype(np.int64),
    )
    return extend_credit(applicants, seed=seed) if extended else applicants


@takes_any_frame
def extend_credit(df: pd.DataFrame, *, seed: int | None = None) -> pd.DataFrame:
    """A copy of the frame with four more columns, none of which causes repayment.

    `savings` follows `income`, `utilization` follows `debt_ratio`, `accounts` follows `history`,
    and `app_minute` is noise. Columns that already have these names are replaced.

    Parameters
    ----------
    df
        Applicants, with the columns `income`, `debt_ratio` and `history`.
    seed
        The same seed gives the same columns.

    Returns
    -------
    pandas.DataFrame
        The copy, on the same index.

    See Also
    --------
    make_credit : Draw applicants.

    Examples
    --------
    >>> import shapframe as sf
    >>> df = sf.make_credit(5, seed=0, extended=False)
    >>> sf.extend_credit(df, seed=0).columns[-4:].tolist()
    ['savings', 'utilization', 'accounts', 'app_minute']
    """
    income, debt_ratio, history = _read(df, ["income", "debt_ratio", "history"])
    if not np.all(np.isfinite(history) & (history >= 0)):
        raise ValueError(
            "Column 'history' must hold years, 0 or more, to draw 'accounts' from. "
            "Fill or drop its missing, infinite and negative values."
        )
    # A stream of its own: with the seed of `make_credit`, the noise must not replay the causes.
    rng = _generator(seed).spawn(1)[0]
    n = len(df)
    return df.assign(
        savings=income * 0.25 * rng.lognormal(0, 0.3, n),
        utilization=np.clip(0.40 + 0.9 * (debt_ratio - 0.35) + rng.normal(0, 0.07, n), 0, 1),
        accounts=rng.poisson(1 + 0.5 * history).astype(np.int64),
        app_minute=rng.integers(0, 60, n),
    )


@takes_any_frame
def true_logit(df: pd.DataFrame) -> "pd.Series[float]":
    """The log-odds of repayment, from the `LEGIT` columns. It can be explained like any model.

    Parameters
    ----------
    df
        Applicants, with the `LEGIT` columns.

    Returns
    -------
    pandas.Series
        The log-odds, on the frame's index.

    See Also
    --------
    make_credit : Draw applicants.

    Examples
    --------
    >>> import shapframe as sf
    >>> import pandas as pd
    >>> df = pd.DataFrame([[50, 0.35, 8, 0, 5], [50, 0.35, 8, 2, 5]], columns=sf.LEGIT)
    >>> sf.true_logit(df).round(2).tolist()
    [1.3, 0.2]
    """
    income, debt_ratio, history, late_payments, employment = _read(df, LEGIT)
    logit = (
        1.3
        + 1.2 * np.log(np.maximum(income, 1) / 50)
        - 5.0 * (debt_ratio - 0.35)
        + 0.08 * (history - 8)
        - 0.55 * late_payments
        + 0.10 * (np.minimum(employment, 10) - 5)
        + 0.8 * ((income > 60) & (late_payments == 0))
    )
    return pd.Series(logit, index=df.index, name="true_logit")


def _generator(seed: int | None) -> np.random.Generator:
    kinds = (Integral, list, tuple, np.ndarray, np.random.Generator, np.random.SeedSequence)
    if seed is not None:
        require_type("seed", seed, kinds, "a whole number")
    return np.random.default_rng(seed)


def _draw_causes(group: Ints, rng: np.random.Generator) -> pd.DataFrame:
    """The `LEGIT` columns. Within a group they are independent."""
    n = len(group)
    return pd.DataFrame(
        {
            "income": 52 * np.exp(rng.normal(-0.15 * group, 0.39)),
            "debt_ratio": np.clip(rng.normal(0.35, 0.12, n), 0, 1),
            "history": rng.gamma(3, 2.8 - 0.6 * group),
            "late_payments": rng.poisson(0.8, n).astype(np.int64),
            "employment": rng.gamma(2, 3, n),
        }
    )


def _read(df: pd.DataFrame, names: Sequence[str]) -> Floats:
    """Numeric columns as a (columns, rows) matrix."""
    return columns.encode(df, [columns.Column(name) for name in names])
