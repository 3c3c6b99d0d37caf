"""The manual's examples run, and its links lead somewhere."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from support import COMMANDS, ROOT, noise, patients, run

import kfs
import kfs.keras

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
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
    if page.name == "deploying.md":
        pytest.importorskip("shap")
        patients(300, 0).to_csv("patients.csv", index=False)
        run("kfs-train patients.csv --target outcome -k 3 --cv 2 --model linear -o served")
        run("kfs-export served -o panel.onnx")
    namespace, printed = {}, ""
    for language, code in EXAMPLE.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            commands = re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE)
            assert commands
            printed += "".join(run(command).stdout for command in commands)
    if page.name == "tutorial.md":  # the mice's table is public, and isn't in the project
        shown = text(page).partition("## When rows aren't independent")[0]
        assert_printed(shown, printed + text(Path("runs/panel/features.csv")))


def assert_printed(page, printed):
    """Another processor may round otherwise, so figures need only be close."""

    def parts(line):
        figures = re.findall(number := r"[+-]?\d+\.?\d*", line)
        return re.sub(number, "#", line).split(), np.array(figures, float)

    real = [parts(line) for line in printed.splitlines()]
    for line in "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL)).splitlines():
        words, figures = parts(line)
        alike = (theirs for others, theirs in real if others == words)
        assert any(np.allclose(figures, each, rtol=0.05, atol=0.02) for each in alike), line


@pytest.mark.parametrize("name", [*kfs.__all__, *kfs.keras.__all__])
def test_every_public_name_has_an_example_that_runs(name, workdir):
    item = getattr(kfs if name in kfs.__all__ else kfs.keras, name)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(item), {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_tutorial_runs_as_a_notebook(workdir):
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, kernel_name="python3").execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    reports = [each["text/html"] for each in shown if "<iframe" in each.get("text/html", "")]
    assert len(reports) == 2 and all("beats chance" in report for report in reports)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not section or section in sections(path), f"{target}#{section}"


def sections(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def manual_words():
    return set(re.findall(r"[\w-]+", " ".join(map(text, PAGES))))


def flags_of(command):
    return [{*each.opts, *each.secondary_opts} for each in command.params if each.opts[0][0] == "-"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_in_the_manual(name):
    words = manual_words()
    assert [flags for flags in flags_of(COMMANDS[name]) if not flags & words] == []


def test_every_flag_in_the_manual_exists():
    known = set().union(*(flags for command in COMMANDS.values() for flags in flags_of(command)))
    of_other_programs = {"--help", "--host", "--nthreads", "--nworkers"}
    of_benchmarks = {"--first-seed", "--real", "--rounds", "--scored", "--seeds"}
    shown = {word for word in manual_words() if re.match(r"--\w", word)}
    assert shown - known <= of_other_programs | of_benchmarks


def test_every_public_name_and_parameter_is_in_the_manual():
    names = {*kfs.__all__, *kfs.keras.__all__, *(n for n in dir(kfs.Study) if n[0] != "_")}
    for each in (kfs.evaluate, kfs.validate, kfs.KFSClassifier, kfs.StabilitySelector):
        names |= set(inspect.signature(each).parameters)
    assert names - manual_words() == set()
