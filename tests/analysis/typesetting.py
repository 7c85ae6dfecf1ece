"""Compiling LaTeX as an author would."""

import shutil
import subprocess

import pytest


def typeset(folder, body, preamble=""):
    """The log of a plain article with this body."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    (folder / "paper.tex").write_text(
        f"\\documentclass{{article}}{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n", encoding="utf-8"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    return result.stdout
