"""What every command gets from the group: its inputs kept, and its exit codes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from wlra_cli.main import main
from wlra_cli.output import print_fields, table_text

TABLE = "0,2,3\n2,0,4\n3,4,0\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WLRA_TRACEBACK", raising=False)
    Path("a.csv").write_text(TABLE)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("alias", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("in.csv", "system {} -k 1 --cost 1 --out in.csv"),
        ("in.csv", "system a.csv --weights {} -k 1 --cost 1 --out new/../in.csv"),
        ("compare.csv", "compare a.csv {} -k 1 --out ."),
        ("V.csv", "solve a.csv --sigma {} -k 1 --out ."),
        ("in.png", "solve {} -k 1 --plot in.png"),
        ("U.csv", "solve a.csv --method sparse --row-weights {} -k 1 --out ."),
        ("U.csv", "psd {} -k 1 --out ."),
        ("points.csv", "locate {} --dim 2"),
        ("in.npz", "generate meb {} --out in.npz"),
    ],
)
def test_no_command_replaces_an_input(name, line, alias):
    Path(name).write_text(TABLE)
    if alias:
        alias(name, "alias")
    done = run(line.format("alias" if alias else name) + " --force")
    assert done.exit_code == 2 and "is an input" in done.stderr
    assert Path(name).read_text() == TABLE


@pytest.mark.parametrize(
    "line",
    [
        "solve a.csv -k 1 --out loop",
        "solve a.csv -k 1 --plot loop/a.png",
        "solve a.csv --resume loop --out loop",
        "solve loop -k 1 --out fit",
        "psd a.csv -k 1 --out loop/fit",
        "system a.csv -k 1 --cost 1 --out loop/a",
    ],
)
def test_a_loop_of_links_is_bad_input(line):
    os.symlink("loop", "loop")
    done = run(line)
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)


def raising(error):
    def fault(*_, **__):
        raise error

    return fault


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (raising(RuntimeError("no cache")), 3),
        (raising(MemoryError()), 3),
        (raising(EOFError()), 3),
        (raising(KeyboardInterrupt()), 130),
        (lambda *_, **__: signal.raise_signal(signal.SIGTERM), 130),
    ],
)
def test_only_a_rejection_exits_with_1(monkeypatch, fault, code):
    monkeypatch.setattr("wlra.files.results.load_certificate", fault)
    usual = signal.getsignal(signal.SIGTERM)
    done = run("verify a.csv fit")
    assert done.exit_code == code and done.stderr.count("\n") <= 1
    assert signal.getsignal(signal.SIGTERM) is usual


def test_a_closed_pipe_is_not_a_rejection():
    Path("a.smt2").write_text("(check-sat)")
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-c", "from wlra_cli.main import main; main()", "decide", "a.smt2"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_text_is_never_markup_and_a_pipe_is_never_wrapped(capsys):
    text = "[bold]x[/] :smile: [/oops] " + "long " * 200 + "end"
    print_fields([("a name", text), ("", 2)])
    assert capsys.readouterr().out == f"a name  {text}\n        2\n"
    assert table_text(["[b]", "n"], [["[/x]", 10], ["y", 2]], left=[0]) == "[b]    n\n[/x]  10\ny      2\n"
