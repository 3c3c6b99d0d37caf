"""The manual's examples run, and its links lead somewhere."""

import re
import shutil

import numpy as np
import pytest
from support import COMMANDS, ROOT, noise, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text("utf-8")


def write_made_up_mice():
    """A small table in the shape of the tutorial's public one."""
    mouse = np.repeat(np.arange(40), 3)
    table = noise(120, 12).add(mouse % 8, axis=0)
    table.insert(0, "MouseID", [f"{300 + m}_{row % 3 + 1}" for row, m in enumerate(mouse)])
    for bit, name in enumerate(("Genotype", "Treatment", "Behavior")):
        table[name] = np.where(mouse >> bit & 1, "yes", "no")
    table.assign(**{"class": [f"c{m % 8}" for m in mouse]}).to_csv("mice_protein.csv", index=False)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(text(p))], ids=lambda p: p.name
)
def test_examples_run(page, workdir):
    shutil.copytree(ROOT / "models", "models")
    write_made_up_mice()
    namespace = {}
    for language, code in EXAMPLE.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            commands = re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE)
            assert [run(command) for command in commands]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_in_the_manual(name):
    manual = "".join(map(text, PAGES))
    options = [option.opts for option in COMMANDS[name].params if option.opts[0].startswith("-")]
    assert [flags for flags in options if not any(flag in manual for flag in flags)] == []
