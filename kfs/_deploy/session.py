"""Open an exported file in onnxruntime, tell what it takes, and run it in batches."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnxruntime
from scipy import sparse
from scipy.special import expit

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._intake.ranges import RangeWatch

_BATCH_VALUES = 1_000_000
# The outputs of a classifier and of other kfs models. Any others are ignored.
_OUTPUTS = (["label", "probabilities"], ["prediction"])
_TYPES = {"float": "f4", "double": "f8", "string": "O", "bool": "?"}  # integers keep their names
_RESHAPING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Flatten")

Inputs: TypeAlias = Mapping[str, np.ndarray | sparse.csr_array]  # by the file's own input names


class Input(NamedTuple):
    dtype: np.dtype
    shape: tuple[int | None, ...]  # of one row; None for a size that may vary


class Outputs(NamedTuple):
    prediction: Any  # an array, or one for each name when there are several outputs
    probabilities: np.ndarray | None = None


def by_column(card: ModelCard, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Turn rows of numbers and codes into the feed of a panel's file with named inputs."""
    feed = dict(zip(card.input_names, np.ascontiguousarray(rows.T)[:, :, None], strict=True))
    for name, feature in zip(feed, card.features, strict=True):
        if levels := card.categories.get(feature):
            codes = np.where(np.isnan(feed[name]), -1, feed[name]).astype(int)
            feed[name] = np.array([*levels, ""], object)[codes]
    return feed


class Session:
    def __init__(self, source: str, content: bytes) -> None:
        self.source, self._content = source, content
        self._runtime = _load(source, content)
        try:
            self.card = ModelCard.from_metadata(self._runtime.get_modelmeta().custom_metadata_map)
            self.inputs = {given.name: _described(given) for given in self._runtime.get_inputs()}
            self._is_by_column = self._takes_columns()
            if self._is_by_column:  # to its callers it is the same model as one that takes a matrix
                dtype = max(
                    (each.dtype for each in self.inputs.values() if each.dtype.kind == "f"),
                    default=np.dtype("f4"),
                )
                self.inputs = {"features": Input(dtype, (len(self.inputs),))}
            self._outputs = self._output_names()
            is_consistent = self._is_consistent()
        except InputError as error:
            raise InputError(f"{source} can't be used: {error}") from None
        except (TypeError, ValueError):
            is_consistent = False
        if not is_consistent:
            raise InputError(f"{source} doesn't match its kfs metadata. Export it again.")

    @property
    def is_named(self) -> bool:
        """A user's own model may have an input for each feature, in place of `features`."""
        return self.card.task is None and list(self.inputs) == self.card.features

    @property
    def is_flat(self) -> bool:
        """Tell whether a row of a table holds all that the model takes."""
        if self.is_named:
            return all(set(given.shape) <= {1} for given in self.inputs.values())
        return len(self.inputs["features"].shape) == 1

    def run(self, inputs: Inputs, watch: RangeWatch, first_row: int = 0) -> Outputs:
        """Messages count the rows from `first_row`."""
        n_rows = next(iter(inputs.values())).shape[0]
        batches = [self._run_batch(feed) for feed in self._feeds(inputs, watch, first_row)]
        values = [np.concatenate(parts)[:n_rows] for parts in zip(*batches, strict=True)]
        return self._as_outputs(values)

    def run_checked(self, rows: np.ndarray) -> Outputs:
        """Run a few rows of a panel, which are in the input's type and need no check."""
        return self._as_outputs(self._run_batch({"features": rows}))

    def _takes_columns(self) -> bool:
        return self.card.task is not None and list(self.inputs) == self.card.input_names

    def _as_outputs(self, values: list[np.ndarray]) -> Outputs:
        if self.card.task is None and len(values) > 1:
            return Outputs(dict(zip(self._outputs, map(_squeezed, values), strict=True)))
        if self.card.task is None and self.card.classes:
            return self._classify(values[0])
        if len(values) == 1:
            return Outputs(_squeezed(values[0]))
        return Outputs(self._labels[values[0]] if self.card.label_index else values[0], values[1])

    def _output_names(self) -> list[str]:
        present = [output.name for output in self._runtime.get_outputs()]
        if self.card.task is None:
            return present
        return next((names for names in _OUTPUTS if set(present).issuperset(names)), [])

    def _is_consistent(self) -> bool:
        card, given = self.card, self.inputs.get("features")
        takes_features = (
            given is not None
            and len(self.inputs) == 1
            and given.dtype.kind == "f"
            and given.shape[-1:] == (len(card.features),)
        )
        columns = card.positions[:-1] if card.counts else card.positions  # the total is no column
        return (
            (takes_features or self.is_named)
            and len(card.positions) == len(card.features)
            and all(0 <= position < card.n_columns for position in columns)
            and bool(self._outputs)
        )

    def _feeds(
        self, inputs: Inputs, watch: RangeWatch, first_row: int
    ) -> Iterator[dict[str, np.ndarray]]:
        n_rows = next(iter(inputs.values())).shape[0]
        step = max(1, _BATCH_VALUES // max(256, sum(prod(x.shape[1:]) for x in inputs.values())))
        if n_rows == 0:  # a made-up row gives the outputs their shapes and types
            yield {
                name: np.full((1, *inputs[name].shape[1:]), "" if dtype.hasobject else 0, dtype)
                for name, (dtype, _) in self.inputs.items()
            }
        for at in range(0, n_rows, step):
            feed = {n: self._cast(n, x[at : at + step], first_row + at) for n, x in inputs.items()}
            if self.card.task:
                watch.add(feed["features"])
            yield feed

    def _cast(self, name: str, block: np.ndarray | sparse.csr_array, first_row: int) -> np.ndarray:
        """Return the block in the input's type, unless that would change a value."""
        dense = block if isinstance(block, np.ndarray) else block.toarray()
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(dense, dtype=self.inputs[name].dtype)
        checks = []
        if self.card.task is None and dense.dtype.kind == "f":
            checks += [(np.isnan(dense), "is a gap, and this model can't fill gaps. Fill it.")]
        if values.dtype.kind == "f":
            checks += [(np.isinf(values), f"is beyond the range of {values.dtype}.")]
        elif not values.dtype.hasobject:
            is_rounded = np.abs(dense) > 2**53 if dense.dtype.kind == "f" else False
            checks += [((values != dense) | is_rounded, f"can't be read as {values.dtype}.")]
        if self.card.counts:
            is_negative = (values < 0) & np.array([*self.card.is_count, True])
            checks += [(is_negative, "is negative, and the model takes raw counts.")]
        for is_bad, problem in checks:
            if is_bad.any():
                where = tuple(np.argwhere(is_bad)[0])
                column = name if self.is_named else self.card.features[where[-1]]
                raise InputError(
                    f"Row {first_row + where[0]:,}, column {column!r}: {dense[where]} {problem}"
                )
        return values

    def _run_batch(self, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        feed = by_column(self.card, feed["features"]) if self._is_by_column else feed
        try:
            return self._runtime.run(self._outputs, feed)
        except Exception as error:  # onnxruntime's errors share no narrower base
            cause = str(error).rpartition("Status Message: ")[2].strip().partition("\n")[0]
            if "indices element out of data bounds" in cause:
                cause = (
                    "it doesn't know one of their categories or codes, and has no slot for such."
                )
            raise InputError(f"{self.source} can't run on these rows: {cause}") from error

    @cached_property
    def _labels(self) -> np.ndarray:
        classes = self.card.classes
        return np.array(classes, dtype=object if isinstance(classes[0], str) else None)

    def _classify(self, scores: np.ndarray) -> Outputs:
        """Return the classes that a user's own model points to, along its output's last axis."""
        scores = scores[:, None] if scores.ndim == 1 else scores
        has_probabilities = self._gives_probabilities or scores.shape[-1] == 1
        if scores.shape[-1] == 1:
            scores = scores if self._gives_probabilities else expit(scores)  # a logit
            scores = np.concatenate([1 - scores, scores], axis=-1)
        if scores.shape[-1] != len(self._labels):
            raise InputError(
                f"{self.source} has {scores.shape[-1]} outputs for {len(self._labels)} classes."
            )
        labels = self._labels[scores.argmax(axis=-1)]
        return Outputs(labels, scores if has_probabilities else None)

    @cached_property
    def _gives_probabilities(self) -> bool:
        """Tell that from the model alone, so that the answer can't depend on the user's rows."""
        if self.is_named or not self.is_flat:  # made-up rows may not be valid codes or sizes
            return _last_operation(self._content) in ("Sigmoid", "Softmax")
        probe = np.random.default_rng(0).normal(size=(64, len(self.card.features)))
        probe *= np.logspace(0, 6, len(probe))[:, None]
        (outputs,) = self._run_batch({"features": probe.astype(self.inputs["features"].dtype)})
        return not (np.abs(outputs - 0.5) > 0.5001).any()


def _load(source: str, content: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # Windows builds ignore ORT_DISABLE_TELEMETRY
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        # From bytes, so that the file can't point to other files for its weights.
        return onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(
            f"{source} can't be read as an ONNX model. Write one with kfs-export."
        ) from error


def _described(given: onnxruntime.NodeArg) -> Input:
    kind = given.type.removeprefix("tensor(").removesuffix(")")
    sizes = tuple(size if isinstance(size, int) else None for size in given.shape[1:])
    return Input(np.dtype(_TYPES.get(kind, kind)), sizes)


def _squeezed(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1:] == (1,) else values


def _last_operation(content: bytes) -> str | None:
    """Return the last one that changes the output's values."""
    import onnx

    graph = onnx.load_model_from_string(content).graph
    makers = {name: node for node in graph.node for name in node.output}
    node = makers.get(graph.output[0].name)
    while node is not None and node.op_type in _RESHAPING:
        node = makers.get(node.input[0])
    return node and node.op_type
