"""Cox's partial likelihood with Efron's handling of ties, and the residuals that follow from it.

lifelines' score residuals ignore ties, and several fields of one patient tie every event.
"""

from dataclasses import dataclass

import numpy as np


class RiskSets:
    """One stratum: who is at risk at each event. `x` is (rows, terms), in order of `time`."""

    def __init__(self, x: np.ndarray, time: np.ndarray, event: np.ndarray) -> None:
        self.x, self.events = x, np.flatnonzero(event)
        self.times = time[self.events]
        _, self._tie_starts, self._tie, sizes = np.unique(
            self.times, return_index=True, return_inverse=True, return_counts=True
        )
        self.tie_sizes = sizes[self._tie, None]
        rank = np.arange(len(self.times)) - self._tie_starts[self._tie]
        self._gone = rank[:, None] / self.tie_sizes  # The share of a tie that has left the set.
        self._first_at_risk = np.searchsorted(time, self.times)
        self._events_so_far = np.searchsorted(self.times, time, side="right")

    def over_ties(self, per_event: np.ndarray) -> np.ndarray:
        """Return for each event the sum over the events at its time."""
        return np.add.reduceat(per_event, self._tie_starts)[self._tie]

    def over_rows(self, per_row: np.ndarray) -> np.ndarray:
        """Return for each event the sum over the rows at risk."""
        at_risk = per_row[::-1].cumsum(axis=0)[::-1][self._first_at_risk]
        return at_risk - self._gone * self.over_ties(per_row[self.events])

    def over_events(self, per_event: np.ndarray) -> np.ndarray:
        """Return for each row the sum over the events at which it is at risk."""
        totals = np.vstack([np.zeros_like(per_event[:1]), per_event.cumsum(axis=0)])
        totals = totals[self._events_so_far]
        totals[self.events] -= self.over_ties(self._gone * per_event)
        return totals


@dataclass(frozen=True)
class Likelihood:
    log: float
    residuals: np.ndarray
    """(rows, terms): each row's part of the score."""
    information: np.ndarray


def likelihood(sets: RiskSets, beta: np.ndarray, weights: np.ndarray | None = None) -> Likelihood:
    """Evaluate one stratum. `weights`, a function of each event's time, scale the derivatives."""
    x, events = sets.x, sets.events
    weight = np.ones((len(events), 1)) if weights is None else weights[:, None]
    log_risk = (x @ beta)[:, None]
    log_risk -= log_risk.max()
    risk = np.exp(log_risk)
    total = sets.over_rows(risk)
    mean = sets.over_rows(risk * x) / total
    expected = risk * sets.over_events(weight / total)
    residuals = risk * sets.over_events(weight * mean / total) - expected * x
    residuals[events] += weight * (x[events] - sets.over_ties(mean) / sets.tie_sizes)
    return Likelihood(
        float((log_risk[events] - np.log(total)).sum()),
        residuals,
        x.T @ (expected * x) - mean.T @ (weight * mean),
    )
