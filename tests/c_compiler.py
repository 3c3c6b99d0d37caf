"""Compiling and running a C header."""

import subprocess
from pathlib import Path

import numpy as np

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Werror"]
MAIN = """
#include <stdio.h>
#include "{name}.h"
int main(void) {{
    float features[{NAME}_N_INPUTS], outputs[{NAME}_N_OUTPUTS];
    while (fread(features, sizeof features, 1, stdin)) {{
        {name}_predict(features, outputs);
        fwrite(outputs, sizeof outputs, 1, stdout);
    }}
    return 0;
}}
"""


def compile_and_run(source, given=b""):
    Path("main.c").write_text(source)
    subprocess.run(["g++", "-x", "c++", *STRICT, "-fsyntax-only", "main.c"], check=True)
    subprocess.run(["gcc", "-std=c99", *STRICT, "main.c", "-lm", "-o", "main"], check=True)
    return subprocess.run(["./main"], input=given, capture_output=True, check=True).stdout


def in_c(name, rows):
    written = compile_and_run(
        MAIN.format(name=name, NAME=name.upper()), rows.astype("f4").tobytes()
    )
    return np.frombuffer(written, "f4").reshape(len(rows), -1)
