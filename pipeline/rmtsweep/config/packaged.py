"""The packaged Hydra groups."""

from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from rmtsweep.core.errors import unknown

GROUPS = ("experiment", "data", "model", "cluster")

_PACKAGE = Path(__file__).parents[1]
# A wheel has conf/ inside the package; an editable install reads the checkout's.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def options(group: str) -> dict[str, Path]:
    return {file.stem: file for file in sorted((CONF / group).glob("*.yaml"))}


def _file(group: str, name: object) -> Path:
    files = options(group)
    if not isinstance(name, str) or name not in files:
        raise unknown(group, name, files)
    return files[name]


def section(group: str, name: object) -> dict[str, Any]:
    """The defaults of one option of `data`, `model` or `cluster`."""
    return plain(OmegaConf.load(_file(group, name)))


def plain(config: Any, *, resolve: bool = False) -> Any:
    return OmegaConf.to_container(config, resolve=resolve)


def composed(experiment: object = None) -> dict[str, Any]:
    """The base config, under a packaged experiment if one is named."""
    overrides = [] if experiment is None else [f"experiment={_file('experiment', experiment).stem}"]
    # The caller may be a Hydra application itself.
    state = GlobalHydra.instance()
    theirs, state.hydra = state.hydra, None
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return plain(compose("config", overrides))
    finally:
        GlobalHydra.instance().hydra = theirs
