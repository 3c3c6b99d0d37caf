"""What a column's name says about it, where its values can't tell."""

import re

_SURELY = r"patient|u?subj(ect)?|participant|person|individual|donor|volunteer|respondent|mouse|mrn"
_WITH_ID = r"pat|pt|child|twin|rat|animal|family|household|speaker|user|customer|student|sample"
_ID = r" ?(id|identifier|no|nr|number|barcode)"
_SUBJECT = re.compile(rf"({_SURELY})({_ID})?|({_WITH_ID}){_ID}|case id|eid|iid")
_BATCH = re.compile(
    r"\b(batch|plate|chip|slide|run|lane|flow ?cell|site|cent(er|re)|hospital|clinic|lab|cohort|"
    r"study|scanner|instrument|machine|platform|operator|technician|kit|lot|country|date|year)"
    r"(s|id|no)?\b"
)
_TIME = re.compile(
    r"t|(time ?)?(step|stamp|point|index)|(elapsed|(date ?)?time)( m?s)?|date|period|epoch|cycle|"
    r"(second|minute|hour|day|week|month|year)s?|(run|injection) order"
)
_OUTCOME = re.compile(
    r"\b(label|target|class|outcome|status|diagnosis|dx|stage|grade|group|case|control|disease|"
    r"event|dead|death|died|y)\b"
)


def words(name: str) -> str:
    """`PatientID` and `patient_id 2` both give `patient id`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def names_subjects(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(words(name)))


def names_batches(name: str) -> bool:
    return bool(_BATCH.search(words(name)))


def names_designs(name: str) -> bool:
    """Of how the samples were chosen or run, which can't follow from the target."""
    return names_batches(name) or bool({"age", "sex", "gender"} & set(words(name).split()))


def names_times(name: str) -> bool:
    return bool(_TIME.fullmatch(words(name)))


def names_outcomes(name: str) -> bool:
    return not name[-1:].isdigit() and bool(_OUTCOME.search(words(name)))
