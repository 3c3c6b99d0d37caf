"""Put a model's card in words, which `kfs-predict MODEL` prints when there is no data."""

import math

from kfs._core.card import ModelCard
from kfs._core.counts import TOTAL
from kfs._core.errors import listing
from kfs._core.targets import Reconstruction


def describe(name: str, card: ModelCard) -> list[str]:
    lines = [f"{name}: {_task(card)}."]
    if card.n_subjects:
        lines.append(f"Trained on {card.n_subjects:,} subjects.")
    if card.classes:
        shares = [f" ({share:.1%})" for share in card.class_shares] or [""] * len(card.classes)
        pairs = zip(card.classes, shares, strict=True)
        lines.append(f"Classes: {', '.join(f'{label}{share}' for label, share in pairs)}.")
    if card.positive is not None:
        positive = listing([card.classes[card.positive]])
        cutoff = 0.5 if card.cutoff is None else card.cutoff
        lines.append(f"The prediction is {positive} from a probability of {cutoff:.3g} up.")
    if card.score:
        lines.append(f"Claimed score, by cross-validation: {card.claim}.")
    else:
        lines.append("It claims no score. kfs-validate measures one on labelled rows.")
    width = max(map(len, card.features), default=0)
    lines += ["", f"Its {len(card.features):,} inputs, with their values in training:"]
    return lines + [f"  {name:{width}}  {_values(name, card)}".rstrip() for name in card.features]


def _task(card: ModelCard) -> str:
    if card.task is None:
        return "a Keras model"
    if card.task == Reconstruction.task:
        return f"it rebuilds {len(card.targets):,} columns"
    return f"{card.task} of {listing(card.targets)}" if card.targets else card.task


def _values(name: str, card: ModelCard) -> str:
    parts = []
    if name in card.categories:
        parts.append(listing(card.categories[name], 10))
    elif name in card.ranges:
        low, high = card.ranges[name]
        digits = 4 + int(math.log10(max(abs(low), abs(high), high - low) / (high - low)))
        unit = "log counts per million" if name in card.counts else ""
        unit = card.reader.get("units", {}).get(name, unit)
        parts.append(f"{low:.{digits}g} to {high:.{digits}g} {unit}".rstrip())
    elif card.counts and name == TOTAL:
        parts.append(f"the row's sum over {len(card.counts):,} columns")
    if gaps := card.distributions.get(name, {}).get("gaps"):
        parts.append(f"{gaps:.1%} gaps")
    if name in card.covariates:
        parts.append("a covariate")
    return "; ".join(parts)
