"""A target statistic's value in each bucket of its table, in CatBoost's own arithmetic."""

import numpy as np

from shapframe._types import Floats, Ints
from shapframe.models.adapters.catboost.dumps import Dump

_EMPTY_SLOT = 2**64 - 1


def statistic_values(dump: Dump, statistic: Dump) -> tuple[Ints, Floats]:
    """The table's keys in order, and the value for each of them and then for any other."""
    table, kind = dump["ctr_data"][statistic["identifier"]], statistic["ctr_type"]
    entries, stride = table["hash_map"], table["hash_stride"]
    keys = np.array(list(map(int, entries[::stride])), dtype=np.uint64)
    order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY_SLOT)]
    counts = np.array([entries[k::stride] for k in range(1, stride)], dtype=np.float64)
    counts = np.pad(counts[:, order], [(0, 0), (0, 1)])
    border = statistic["target_border_idx"]
    if kind.endswith("TargetMeanValue"):
        part, whole = counts
    elif kind in ("Counter", "FeatureFreq"):
        part, whole = counts[0], np.array(table["counter_denominator"])
    elif kind == "Buckets":
        part, whole = counts[border], counts.sum(axis=0)
    else:
        part, whole = counts[border + 1 :].sum(axis=0), counts.sum(axis=0)
    prior, prior_count, shift, scale = (
        np.float32(statistic[name])
        for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    with np.errstate(all="ignore"):
        mean = (part.astype(np.float32) + prior) / (whole.astype(np.float32) + prior_count)
    return keys[order], ((mean + shift) * scale).astype(np.float64)
