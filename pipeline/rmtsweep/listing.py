"""`rmtsweep list`: everything that a config can name, from its declaration."""

from rmtsweep.config import packaged
from rmtsweep.config.catalogue import built_in
from rmtsweep.data.sources import SOURCES
from rmtsweep.measures import MEASURES
from rmtsweep.models.activations import ACTIVATIONS
from rmtsweep.models.registry import MODELS
from rmtsweep.text import table


def _described(group: str) -> list[list[str]]:
    """Each option of a group, with the first comment of its file."""
    rows = []
    for name, file in packaged.options(group).items():
        lines = file.read_text(encoding="utf-8").splitlines()
        rows.append([name, next(line[2:] for line in lines if line.startswith("# ") and "@package" not in line)])
    return rows


def listing() -> str:
    model = MODELS["random_features"]({})
    sections = [
        (["experiment=", ""], _described("experiment")),
        (["data=", ""], [[name, source.summary] for name, source in SOURCES.items()]),
        (["model=", ""], [[name, kind.summary] for name, kind in MODELS.items()]),
        (["cluster=", ""], _described("cluster")),
        (
            ["grid parameters", "default", "meaning", "of"],
            [
                [name, "" if parameter.default is None else str(parameter.default), parameter.meaning, owner]
                for name, (parameter, owner) in built_in().items()
            ],
        ),
        (
            ["activations", "sees", "kernel"],
            [
                [name, one.sees(1.0, {}), "closed form" if one.kernel else "numerical"]
                for name, one in ACTIVATIONS.items()
            ],
        ),
        (
            ["measures", "", "variables"],
            [
                [name, measure.summary, ", ".join(variable.name for variable in measure.variables(model))]
                for name, measure in MEASURES.items()
            ],
        ),
    ]
    return "\n\n".join("\n  ".join(table(header, rows, align="<")) for header, rows in sections)
