"""What every command shares: typed options, and a tidy end whatever its streams are."""

import os
import subprocess

import pytest

from agent.cli.flags import Parser
from agent.cli.parser import build_parser
from creator.cli import build_parser as build_creator_parser
from tests.support.machine import H100, SCRIPTS

PRINTERS = ["accelscout presets", "accelscout presets -o json", "accelscout --help", "accelscout-creator --help"]


def shell(machine, line):
    done = subprocess.run(["sh", "-c", line], env=machine.env, cwd=machine.root, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("command", [*PRINTERS, "accelscout capture -"])
@pytest.mark.parametrize(("redirect", "reason"), [(">/dev/full", "No space left on device"), (">&-", "Bad file")])
def test_results_that_cannot_be_written_are_one_line_and_exit_1(machine, command, redirect, reason):
    code, _, complaint = shell(machine, f"{command} {redirect}")
    assert (code, complaint.count("\n")) == (1, 1), complaint
    assert f": cannot write to standard output: {reason}" in complaint


def test_a_reader_that_has_left_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([SCRIPTS / "accelscout", "presets"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("redirect", ["2>/dev/full", "2>&-", "<&- 2>&-"])
def test_a_scan_needs_neither_stderr_nor_stdin(machine, redirect):
    machine.nvidia([H100])
    code, results, _ = shell(machine, f"accelscout capture - {redirect}")
    assert code == 0
    assert H100["name"] in results


@pytest.mark.parametrize(
    "words",
    [
        "capture {}",
        "discover --replay {}",
        "discover --presets {}",
        "discover --sysfs {}",
        "discover --host-root {}",
        "run --once --features-file {}",
        "get --kubeconfig {}",
        "vnpu plan {}",
    ],
)
def test_a_path_that_is_too_long_is_one_line(machine, words):
    path = machine.root / ("a" * 300) / "file"
    assert "aaaa" in machine.refusal(*words.format(path).split())


def fields(options, arguments):
    for field, kind in options.__annotations__.items():
        is_group = field not in arguments and hasattr(kind, "_fields")
        yield from fields(kind, arguments) if is_group else [field]


def test_each_commands_options_are_its_arguments_and_its_help_prints(monkeypatch):
    """mypy holds a command's code to its options, and this holds the options to the parser."""
    commands = []
    monkeypatch.setattr(Parser, "runs", lambda parser, _, options: commands.append((parser, options)))
    build_parser()
    build_creator_parser()
    assert len(commands) > 12
    for parser, options in commands:
        arguments = {action.dest for action in parser._actions} - {"help", "version", "==SUPPRESS=="}
        # Of a choice between flags, one may be there only so that nobody gets it by default: `cleanup --all`.
        choices = {action.dest for group in parser._mutually_exclusive_groups for action in group._group_actions}
        assert set(fields(options, arguments)) >= arguments - choices, parser.prog
        assert set(fields(options, arguments)) <= arguments | set(parser._defaults), parser.prog
        assert parser.prog in parser.format_help()
