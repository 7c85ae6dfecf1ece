"""The results of `advise`, as data and as text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from rmtsweep.core.text import printable, table

_VERDICTS = {
    "neither": "No information was found: the classes differ no more in means or covariances than chance explains.",
    "means": "The information lies mostly in the means.",
    "covariances": "The information lies mostly in the covariances.",
    "both": "The information lies in both means and covariances.",
}


@dataclass(frozen=True)
class Candidate:
    """An activation at its best `parameters` and number of eigenvectors. An accuracy that is not known is NaN."""

    activation: str
    parameters: Mapping[str, object]
    sees: str
    embedding: int
    predicted: float
    measured: float

    @property
    def accuracy(self) -> float:
        """The accuracy that the candidate is ranked by: the measured one, or else the predicted one."""
        return self.predicted if math.isnan(self.measured) else self.measured

    @property
    def overrides(self) -> tuple[str, ...]:
        """The arguments of `run` that select the candidate."""
        values = {"activation": self.activation, **self.parameters, "embedding": self.embedding}
        return tuple(f"grid.{name}={value}" for name, value in values.items())


@dataclass(frozen=True)
class Finding:
    """The advice for one population.

    `information` is "means", "covariances", "both" or "neither". `departures` names the limits of the regime that the
    data breaks. Measured figures are means over `draws` draws of `samples` samples. `choice` is the first of the
    `ranking`, or None if that does not find the classes. `unranked` has the reason for each activation with no figure.
    """

    label: str
    k: int
    n: int
    p: int
    tau: float
    mean_contrast: float
    covariance_contrast: float
    information: str
    departures: tuple[str, ...]
    draws: int
    samples: int
    ranking: tuple[Candidate, ...]
    unranked: Mapping[str, str]
    choice: Candidate | None

    def __str__(self) -> str:
        lines = [
            *([f"== {self.label}"] if self.label else []),
            f"{self.k} classes, n = {self.n}, p = {self.p}, τ = {self.tau:.3g}",
            f"mean contrast {self.mean_contrast:.4g}, covariance contrast {self.covariance_contrast:.4g}",
            _VERDICTS[self.information],
            "",
            *self._method(),
            *(f"Not ranked: {name}, since {reason}." for name, reason in self.unranked.items()),
            "",
            "Accuracy of k-means on the centred kernel at depth 1 and, unless a row says otherwise, infinite width",
            "(within half a point is a tie):",
            *self._table(),
            "",
            f"First choice: {' '.join(self.choice.overrides)}"
            if self.choice
            else "No activation finds the classes at this n and p.",
        ]
        return "\n".join(map(printable, lines))

    @property
    def _measured(self) -> bool:
        return any(not math.isnan(candidate.measured) for candidate in self.ranking)

    def _method(self) -> list[str]:
        draws = f"{self.draws} draw{'s' * (self.draws > 1)} of {self.samples} samples"
        if self.departures:
            return [
                "This data is too far from the theory's regime to rank by prediction alone:",
                *(f"  {departure}" for departure in self.departures),
                f"So the ranking is by measurement, on {draws}.",
            ]
        lines = ["This data is within the theory's regime, so the ranking is by prediction."]
        return [*lines, f"What has no prediction is measured, on {draws}."] if self._measured else lines

    def _table(self) -> list[str]:
        rows = []
        for one in self.ranking:
            values = ", ".join(f"{name} {value}" for name, value in one.parameters.items())
            figures = [one.predicted, one.measured] if self._measured else [one.predicted]
            shown = ["none" if math.isnan(figure) else f"{100 * figure:.1f}" for figure in figures]
            activation = f"{one.activation} ({values})" if values else one.activation
            rows.append([activation, one.sees, str(one.embedding), *shown])
        header = ["activation", "sees", "eigenvectors", "predicted %", *(["measured %"] if self._measured else [])]
        return table(header, rows, align="<")


@dataclass(frozen=True, repr=False)
class Advice:
    """A finding for each population that was asked about. As text, it is what `rmtsweep advise` prints."""

    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.findings))
