"""Runs the `console` and `python` blocks of the documentation, in order, in one scratch folder a page.

A command must succeed, unless the output shown for it starts with an error. A `status` line shown must be printed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^ *```(console|python)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^ *\$ ((?:.*\\\n)*.*)\n((?:(?! *\$ ).*\n)*)", re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text("utf-8"))
]


def run_page(text, name):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # So that a traceback gives the page's line.
            exec(compile(padding + block[2], name, "exec"), namespace)
        else:
            for command, shown in COMMAND.findall(block[2]):
                run_command(command, shown)


def run_command(command, shown):
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=300)
    transcript = f"$ {command}\n{done.stdout}{done.stderr}"
    refusal = shown.lstrip().startswith(("Error:", "Rejected:"))
    assert (done.returncode != 0) == refusal and "Traceback" not in done.stderr, transcript
    for status in re.findall(r"^status:? +(\w+)", shown, re.MULTILINE):
        assert re.search(rf"^status:? +{status}", done.stdout, re.MULTILINE), transcript


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_documented_commands_run(page):
    run_page(page.read_text("utf-8"), str(page))


@pytest.mark.parametrize(
    "block",
    [
        "console\n$ true\n$ false\n",
        "console\n$ true\nError: this was to fail\n",
        "console\n$ echo status unproved\nstatus optimal\n",
        "python\nassert 1 == 2\n",
    ],
)
def test_a_page_that_is_wrong_fails(block):
    with pytest.raises(AssertionError):
        run_page(f"```{block}```\n", "page")
