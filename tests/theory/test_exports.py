import subprocess
import sys

SCRIPT = """
import sys
import rmtsweep.measures.theory
from rmtsweep import theory
assert not {"scipy.optimize", "scipy.special"} & set(sys.modules)
from rmtsweep.theory.accuracy import accuracy
assert theory.accuracy is accuracy
assert [getattr(theory, name).__name__.rpartition(".")[2] for name in theory.__all__] == theory.__all__
"""


def test_the_main_names_are_exported_without_loading_the_solvers():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
