"""Spell a `Program` as C99 that is also C++."""

import textwrap
from collections.abc import Iterable

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.counts import EMPTY_ROW, MILLION
from kfs._core.schema import GAP, NUMERIC, UNLIMITED
from kfs._deploy.c_program import ACTIVATIONS, Dense, Program, Quantized

_TYPES = {"float32": "float", "int8": "signed char", "int16": "short", "int32": "int"}
_VECTOR = 16  # compilers vectorise a loop at -O2 only if its length is a multiple of such a width

_PREAMBLE = """\
/* A model written by kfs. It needs only <math.h>, and allocates nothing.
 * Its constants take {flash} bytes, and its values {ram} bytes of stack.
 *
 *     float features[{NAME}_N_INPUTS], outputs[{NAME}_N_OUTPUTS];
 *     {name}_predict(features, outputs);
 *
 * The features are raw values, in the order of {NAME}_INPUT_NAMES.{gaps}
 */
#ifndef KFS_{NAME}_H
#define KFS_{NAME}_H

#include <math.h>
"""
_GAPS = """
 * Pass NAN for a gap, so don't compile with -ffast-math. A category is its
 * position in {NAME}_LEVELS_n, where n counts the features from 0."""
_SOFTMAX = """\
{{
    float top = {y}[0], sum = 0.0f;
    for (j = 1; j < {n}; j++) top = {y}[j] > top ? {y}[j] : top;
    for (j = 0; j < {n}; j++) sum += {y}[j] = expf({y}[j] - top);
    for (j = 0; j < {n}; j++) {y}[j] /= sum;
}}"""


class Source:
    """This holds the header's text, and the bytes that its constants and its stack take."""

    def __init__(self, program: Program, card: ModelCard, name: str, int8: bool) -> None:
        self._name = name
        self._arrays: list[str] = []
        self.flash = 0
        # One buffer holds the encoded inputs and then each layer's outputs, the last hidden
        # layer's first, so that a layer which reads both finds them side by side.
        n_inputs, widths = len(program.schema.column), [len(each.bias) for each in program.layers]
        starts = [n_inputs + sum(widths[at + 1 : -1]) for at in range(len(widths) - 1)]
        starts.append(n_inputs + sum(widths[:-1]))
        body = self._encoding(program)
        for at, layer in enumerate(program.layers):
            source = 0 if layer.reads_inputs or not at else starts[at - 1]
            body += self._layer(str(at + 1), layer, source, starts[at], int8)
        if program.fallback and program.needs_one_of is not None:
            count = len(program.needs_one_of)
            needed = self._array("needs_one_of", _smallest(program.needs_one_of))
            body.append(f"for (i = 0; i < {count} && isnan(features[{needed}[i]]); i++) {{}}")
            body += _block(
                f"if (i == {count}) ", self._layer("_known", program.fallback, 0, starts[-1])
            )
        if program.grades:
            starts.append(starts[-1] + widths[-1])
            widths.append(len(program.grades.bias))
            body += self._layer("_grades", program.grades, starts[-2], starts[-1])
        size = starts[-1] + widths[-1]
        self.ram = 4 * size
        body = [f"float x[{size}];", "int i, j;", *body]
        value = f"x[{starts[-1]} + j]"
        if program.ceiling is not None:
            value = f"fminf({value}, {self._array('ceiling', program.ceiling.astype('f4'))}[j])"
        body.append(f"for (j = 0; j < {widths[-1]}; j++) outputs[j] = {value};")
        names = {"name": name, "NAME": name.upper()}
        gaps = _GAPS.format(**names) if program.fills_gaps else ""
        parts = [
            _PREAMBLE.format(gaps=gaps, flash=self.flash, ram=self.ram, **names),
            "\n".join(self._macros(card, widths[-1])) + "\n",
            *self._arrays,
            f"static inline void {name}_predict(const float *features, float *outputs)\n{{",
            textwrap.indent("\n".join(body), "    "),
            "}\n\n#endif\n",
        ]
        self.text = "\n".join(parts)

    def _macros(self, card: ModelCard, n_outputs: int) -> Iterable[str]:
        """Names are macros, so that they take no flash unless the program uses them."""
        outputs = card.classes or card.targets
        values: dict[str, object] = {"N_INPUTS": len(card.features), "N_OUTPUTS": n_outputs}
        values["INPUT_NAMES"] = _texts(card.features)
        if len(outputs) == n_outputs:
            values["OUTPUT_NAMES"] = _texts(outputs)
        for at, feature in enumerate(card.features):
            if feature in card.categories:
                values[f"LEVELS_{at}"] = _texts(card.categories[feature])
        if card.cutoff is not None:
            values |= {"POSITIVE": card.positive, "CUTOFF": _number(card.cutoff)}
        return (f"#define {self._name.upper()}_{key} {value}" for key, value in values.items())

    def _encoding(self, program: Program) -> list[str]:
        """Write `Schema.encode` in C, less whatever this schema doesn't need."""
        schema, n_inputs = program.schema, len(program.schema.column)
        is_direct = n_inputs == len(schema.columns)
        column = "i" if is_direct else f"{self._array('column', _smallest(schema.source))}[i]"
        lines = [f"float v = features[{column}];"]
        if program.is_count:
            is_count = self._array("is_count", np.array(program.is_count, "i1"))
            total = f"(features[{len(program.is_count)}] + {_number(EMPTY_ROW)})"
            lines.append(f"if ({is_count}[{column}]) v = log1pf(v / {total} * {_number(MILLION)});")
        if (schema.level != NUMERIC).any():
            level = f"{self._array('level', _smallest(schema.level))}[i]"
            lines.append(f"if ({level} == {GAP}) v = isnan(v) ? 1.0f : 0.0f;")
            is_level = f"fabsf(v - (float){level}) > 0.0f ? 0.0f : 1.0f"
            lines.append(f"else if ({level} >= 0 && !isnan(v)) v = {is_level};")
        mean, gain = self._floats("mean", schema.mean), self._floats("gain", schema.gain)
        lines.append(f"v = (v - {mean}) * {gain};")
        if program.fills_gaps:
            lines.append("if (isnan(v)) v = 0.0f;")
        for limits, name, sign in zip(schema.limits, ("low", "high"), "<>", strict=True):
            if (np.abs(limits) < UNLIMITED).any():
                limit = self._floats(name, limits)
                lines.append(f"if (v {sign} {limit}) v = {limit};")
        return _loop("i", n_inputs, [*lines, "x[i] = v;"])

    def _layer(
        self, number: str, layer: Dense, source: int, target: int, int8: bool = False
    ) -> list[str]:
        n_rows, n = layer.kernel.shape
        y, value = f"x[{target} + j]", f"x[{source} + i]"
        bias = self._array(f"bias{number}", layer.bias.astype("f4"))
        if int8:
            values, rows, columns = Quantized.of(layer.kernel)
            value += f" * {self._array(f'row_scale{number}', rows)}[i]"
            total = f"sums[j] * {self._array(f'column_scale{number}', columns)}[j] + {bias}[j]"
        else:
            values, total = layer.kernel.astype("f4"), f"sums[j] + {bias}[j]"
        kernel = self._array(f"kernel{number}", values) if n_rows else ""
        add = f"sums[j] += v * {'(float)' * int8}{kernel}[i][j];"
        whole = n - n % _VECTOR
        spans = [(first, end) for first, end in ((0, whole), (whole, n)) if first < end]
        # Many inputs are zero, behind ReLU or for a category. NaN isn't, and goes on.
        row = [f"const float v = {value};", "if (v >= 0.0f && v <= 0.0f) continue;"]
        row += [f"for (j = {first}; j < {end}; j++) {add}" for first, end in spans]
        activation = ACTIVATIONS[layer.activation].c.format(slope=_number(layer.slope))
        lines = [
            f"float *const sums = x + {target};",
            f"for (j = 0; j < {n}; j++) sums[j] = 0.0f;",
            *(_loop("i", n_rows, row) if n_rows else ()),
            *_loop("j", n, [f"const float v = {total};", f"{y} = {activation};"]),
        ]
        if layer.activation == "softmax":
            lines += _SOFTMAX.format(y="sums", n=n).splitlines()
        return _block("", lines)

    def _floats(self, name: str, values: np.ndarray) -> str:
        """Return the expression for input `i`'s value."""
        is_uniform = (values == values[0]).all()
        return (
            f"({_number(values[0])})"
            if is_uniform
            else f"{self._array(name, values.astype('f4'))}[i]"
        )

    def _array(self, name: str, values: np.ndarray) -> str:
        def listed(row: np.ndarray) -> str:
            items = " ".join(
                f"{item}," for item in map(_number if values.dtype.kind == "f" else str, row)
            )
            return textwrap.fill(items[:-1], 120, break_on_hyphens=False).replace(" ", "")

        rows = (
            listed(values) if values.ndim == 1 else ",\n".join(f"{{{listed(r)}}}" for r in values)
        )
        name, sizes = f"{self._name}_{name}", "".join(f"[{size}]" for size in values.shape)
        self._arrays.append(
            f"static const {_TYPES[values.dtype.name]} {name}{sizes} = {{\n{rows}\n}};\n"
        )
        self.flash += values.nbytes
        return name


def _loop(index: str, count: int, lines: list[str]) -> list[str]:
    return _block(f"for ({index} = 0; {index} < {count}; {index}++) ", lines)


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head}{{", *(f"    {line}" for line in lines), "}"]


def _smallest(values: np.ndarray) -> np.ndarray:
    return values.astype(next(t for t in ("i1", "i2", "i4") if values.max() <= np.iinfo(t).max))


def _number(value: float) -> str:
    """Return the fewest digits that give the same float32.

    Compilers warn of those too small for one.
    """
    single = np.float32(value)
    return f"{single if abs(single) >= np.finfo('f4').tiny else 0.0!s}f"


def _texts(items: Iterable[object]) -> str:
    """Return an initializer of string literals, from which no name can break out."""

    def escaped(character: str) -> str:
        if character in '\\"?':  # two question marks may start a trigraph
            return f"\\{character}"
        octal = "".join(f"\\{byte:03o}" for byte in character.encode(errors="replace"))
        return character if character.isprintable() else octal

    literals = (f'"{"".join(map(escaped, str(item)))}"' for item in items)
    return "{ \\\n    " + ", \\\n    ".join(literals) + "}"
