"""Tell what a column's name suggests. A name never decides alone: the values have to agree."""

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
    r"t|(time ?)?(step|stamp|point)|time ?index|(elapsed|(date ?)?time)( m?s)?|date|period|"
    r"(second|minute|hour|day|week|month|quarter|year)s?|yr|wave|visit|occasion|session|"
    r"epoch|cycle|(run|injection) order"
)
_CALENDAR = re.compile(r"\b(time|hour|w?day|weekday|week|mon|month|quarter|season|year|date)s?\b")
_BIRTH = re.compile(r"birth|\b(dob|born)\b")
_OUTCOME = re.compile(
    r"\b(label|target|class|outcome|status|diagnosis|dx|stage|grade|group|case|control|disease|"
    r"event|dead|death|died|y)\b"
)


def words(name: str) -> str:
    """Both `PatientID` and `patient_id 2` give `patient id`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def names_subjects(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(words(name)))


def names_ids(name: str) -> bool:
    """Tell whether it is named like the id of anything but a batch."""
    return words(name).split()[-1:] == ["id"] and not names_batches(name)


def names_batches(name: str) -> bool:
    return bool(_BATCH.search(words(name)))


def names_designs(name: str) -> bool:
    """Tell whether it names how samples were chosen or run, which can't follow from the target."""
    return names_batches(name) or bool({"age", "sex", "gender"} & set(words(name).split()))


def names_times(name: str) -> bool:
    return bool(_TIME.fullmatch(words(name)))


def mentions_time(name: str) -> bool:
    return names_times(name) or bool(_CALENDAR.search(words(name)))


def names_births(name: str) -> bool:
    return bool(_BIRTH.search(words(name)))


def names_outcomes(name: str) -> bool:
    return not name[-1:].isdigit() and bool(_OUTCOME.search(words(name)))
