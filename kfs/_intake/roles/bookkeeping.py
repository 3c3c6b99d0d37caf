"""Find what a tool adds to its table of measurements for its own records."""

import re
from collections.abc import Sequence

_ADDED = {
    "htseq-count": r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)",
    "STAR": r"N_(unmapped|multimapping|noFeature|ambiguous)",
    "HUMAnN": r"UN(MAPPED|INTEGRATED|GROUPED)(\|.*)?",
    "a search for proteins": r"((REV|CON)__|(rev|contam|DECOY)_(sp|tr)\|).+",
    "REDCap": r"redcap_(repeat_instrument|repeat_instance|survey_identifier)",
}
_ANY = re.compile("|".join(f"(?:{pattern})" for pattern in _ADDED.values()))
_PEDIGREE = ["FID", "IID", "PAT", "MAT"]


def bookkeeping_columns(names: Sequence[str]) -> dict[int, str]:
    """Return the position of each such column, with the reason to set it aside."""
    found = {
        position: f"bookkeeping of {tool}"
        for position, name in enumerate(names)
        if _ANY.fullmatch(name)
        for tool, pattern in _ADDED.items()
        if re.fullmatch(pattern, name)
    }
    if list(names[: len(_PEDIGREE)]) == _PEDIGREE:
        found |= dict.fromkeys(range(len(_PEDIGREE)), "id")
    return found
