"""Record where a compact model's inputs stood in the model that it was cut from.

It is spelled out in the model's name, as in `net.columns_of_20.3_glucose.11_age`, because that is
all that Keras saves of a plain model besides its layers.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from urllib.parse import unquote

import keras

_ENDING = re.compile(r"\.(columns|inputs)_of_(\d+)((?:\.\d+(?:_[\w-]*)?)+)$", re.ASCII)


@dataclass(frozen=True)
class Origin:
    n_features: int  # of the first model
    positions: list[int]
    names: list[str] | None  # one a position
    is_named: bool  # the features are named inputs

    @classmethod
    def of(cls, model: keras.Model) -> "Origin | None":
        if not (found := _ENDING.search(model.name)):
            return None
        parts = [part.partition("_") for part in found[3].split(".")[1:]]
        names = [unquote(name.replace("-", "%")) for _, _, name in parts] if parts[0][1] else None
        return cls(int(found[2]), [int(at) for at, _, _ in parts], names, found[1] == "inputs")

    @property
    def features(self) -> list[str]:
        return self.names or [f"x{position}" for position in self.positions]

    def narrowed(self, kept: Iterable[int]) -> "Origin":
        places = list(kept)
        names = self.names and [self.names[at] for at in places]
        return replace(self, positions=[self.positions[at] for at in places], names=names)

    def name_for(self, model: keras.Model) -> str:
        names = [f"_{_escaped(name)}" for name in self.names] if self.names else None
        parts = (f".{at}{names[j] if names else ''}" for j, at in enumerate(self.positions))
        noun = "inputs" if self.is_named else "columns"
        return f"{_ENDING.sub('', model.name)}.{noun}_of_{self.n_features}{''.join(parts)}"


def _escaped(name: str) -> str:
    """Escape the name as in a URL, but with the few characters that TensorFlow allows in a name."""
    return re.sub(rb"\W", lambda byte: b"-%02X" % ord(byte[0]), name.encode()).decode()
