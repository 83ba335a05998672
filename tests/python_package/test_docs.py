"""Runs the examples of the docs, in the order of their page and in one folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def run_session(text, folder):
    """Each command must print the lines that follow it."""
    for command, printed in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
        result = subprocess.run(
            command, shell=True, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        notices = re.compile(r"^fragflow: .*software.*\n", re.MULTILINE)
        assert notices.sub("", result.stdout) == printed
        assert result.returncode == ("fragflow: " in printed)


@pytest.mark.parametrize("page", ["../README.md", "python.md", "shaders.md", "command.md"])
def test_the_examples_of_a_page_run(page, net):
    folder = net.parent
    ran = 0
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL):
        if language == "glsl":
            (folder / re.match(r"// (\S+\.glsl)", text)[1]).write_text(text)
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], cwd=folder, check=True)
            ran += 1
        elif language == "console" and re.search("fragflow (shader|batch)", text):
            run_session(text, folder)
            ran += 1
    assert ran > 0
