"""Link lines from frame to frame.

Each track is a Kalman filter of a frequency and its drift, in bins and frame lengths. A frame's lines go to the tracks
in the order of their cost: the negative log likelihood of their frequency, drift and level. Only earlier frames count,
so a stream can be numbered as it comes, and the numbers do not depend on how the frames were cut into chunks.

A frame has a few lines, for which plain floats are many times as quick as arrays.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from math import inf, log, log1p, sqrt
from typing import NamedTuple

import numpy as np

from sbl_cli.relations.rows import Rows

DROPOUT = 5
"""Frame lengths, or hops if they are longer, for which a track waits for its line."""

_HIDDEN = 10 * DROPOUT
"""As `DROPOUT`, while the track is too close to another to be resolved from it."""

_JITTER = 0.05
"""Bins by which any line may stray from a smooth path, however small its error bar."""


class _Agility(NamedTuple):
    """The RMS change of drift in a frame length is `least` plus `share` of the drift, at a `cost` in nats."""

    least: float
    share: float
    cost: float


_AGILITIES = _Agility(0.001, 0.02, 0.0), _Agility(0.02, 0.15, 1.0), _Agility(0.3, 0.5, 3.0)
"""On a straight path, a curve, and a corner. These and the costs were set on simulated crossings and vibrato."""

_MISS, _NEW_TRACK, _MOST_COST = 0.5, 2.0, 12.0
"""Costs in nats: of each frame missed, of a track with one line, and the most that a link may have."""

_LEVEL_STEP = 0.2
"""The usual change of log amplitude between frames. Larger ones are charged as by Student's t with 3 degrees."""

_VAGUE = 0.4
"""The error of log amplitude from which a line may be a fragment of another, and so does not establish a track."""

_ESTABLISHED = 3  # lines
_RESOLVED = 1.0  # bins


class _Line(NamedTuple):
    bins: float
    variance: float
    drift: float
    drift_variance: float
    level: float
    level_variance: float
    width: float


@dataclass(slots=True)
class _Track:
    """ff, fd, dd: the covariance of `bins` and `drift`, all at `time`. missed: time since it was seen or hidden."""

    number: int
    time: float
    bins: float
    drift: float
    ff: float
    fd: float
    dd: float
    level: float
    hits: int = 1
    missed: float = 0.0

    def covariance(self, step: float, agility: _Agility, drift: float) -> tuple[float, float, float]:
        """After `step`, with white noise in the change of drift."""
        noise = (agility.least + agility.share * max(abs(self.drift), abs(drift))) ** 2 * step
        fd = self.fd + step * self.dd
        return self.ff + step * (self.fd + fd + noise * step / 3), fd + noise * step / 2, self.dd + noise

    def cost(self, line: _Line, step: float, agility: _Agility) -> float:
        ff, fd, dd = self.covariance(step, agility, line.drift)
        ff, offset = ff + line.variance, line.bins - self.bins - step * self.drift
        dd, change = dd - fd * fd / ff + line.drift_variance, line.drift - self.drift - offset * fd / ff
        # A frame's drift is the first thing that a neighbour or a change of level spoils, so it has long tails too.
        return (offset * offset / ff + log(ff / _JITTER**2)) / 2 + 2 * log1p(change * change / dd / 3)

    def update(self, line: _Line, time: float, agility: _Agility) -> None:
        step = time - self.time
        ff, fd, dd = self.covariance(step, agility, line.drift)
        total, offset = ff + line.variance, line.bins - self.bins - step * self.drift
        bins, drift = line.bins - offset * line.variance / total, self.drift + offset * fd / total
        ff, fd, dd = ff * line.variance / total, fd * line.variance / total, dd - fd * fd / total
        if line.drift:
            change = line.drift - drift
            total = dd + line.drift_variance + change * change / 3
            bins, drift = bins + change * fd / total, drift + change * dd / total
            ff, fd, dd = ff - fd * fd / total, fd * (1 - dd / total), dd * (1 - dd / total)
        self.time, self.bins, self.drift, self.ff, self.fd, self.dd = time, bins, drift, ff, fd, dd
        if line.level_variance < _VAGUE**2:
            self.level = (self.level + line.level) / 2
            self.hits += 1


class Tracker:
    """Numbers tracks from 0 in the order in which they begin. hop: from frame to frame, in frame lengths."""

    def __init__(self, hop: float) -> None:
        self._hop, self._unit = hop, max(hop, 1.0)
        self._tracks: list[_Track] = []
        self._count = 0

    def link(self, rows: Rows, index: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The track of each row, which is in frame `frames[index]`. Frame 0 starts another recording."""
        columns = (
            *(rows.bins, rows.bins_error**2 + _JITTER**2),
            *(rows.drift, rows.drift_error**2 + (_JITTER * (1 + abs(rows.drift))) ** 2),
            *(np.log(rows.amplitude), rows.amplitude_error**2 + _LEVEL_STEP**2, rows.width),
        )
        lines = list(map(_Line._make, zip(*(column.tolist() for column in columns), strict=True)))
        ends = np.searchsorted(index, np.arange(len(frames) + 1)).tolist()
        numbers: list[int] = []
        for k, frame in enumerate(frames.tolist()):
            if not frame:
                self._tracks = []
            numbers += self._frame(lines[ends[k] : ends[k + 1]], frame * self._hop)
        return np.array(numbers, np.int64)

    def _frame(self, lines: list[_Line], time: float) -> list[int]:
        places = [line.bins for line in lines]
        links: dict[int, tuple[_Track, _Agility]] = {}
        unlinked = {track.number: track for track in self._tracks}
        for _, number, k, agility in sorted(self._offers(lines, places, time)):
            if k not in links and number in unlinked:
                links[k] = unlinked.pop(number), agility

        # Where two tracks meet, their lines tell little of either, so both go on as they were heading.
        meeting = self._meeting(time, unlinked)
        for track in unlinked.values():
            track.missed = 0.0 if track.number in meeting else track.missed + self._hop
        self._tracks = [track for track in self._tracks if track.number not in unlinked or self._waits(track)]

        numbers = []
        for k, line in enumerate(lines):
            if k in links:
                track, agility = links[k]
                track.missed = 0.0
                if track.number not in meeting:
                    track.update(line, time, agility)
            else:
                state = line.bins, line.drift, line.variance, 0.0, line.drift_variance, line.level
                self._tracks.append(track := _Track(self._count, time, *state))
                self._count += 1
            numbers.append(track.number)
        return numbers

    def _meeting(self, time: float, unlinked: dict[int, _Track]) -> set[int]:
        """The tracks that are crossing a stronger one or one of like strength, or have merged with it."""
        known = (track for track in self._tracks if track.hits >= _ESTABLISHED)
        places = sorted((track.bins + (time - track.time) * track.drift, track.number, track) for track in known)
        meeting = set()
        for k, (low, _, one) in enumerate(places):
            for high, _, other in places[k + 1 : k + 3]:
                closing = abs(one.drift - other.drift)
                if high - low > _RESOLVED + closing / 2:
                    continue
                missing = (one.number in unlinked) + (other.number in unlinked)
                crossing = closing * _HIDDEN * self._unit > _RESOLVED and closing**2 > 4 * (one.dd + other.dd)
                if missing == 1 or crossing:
                    for track, rival in ((one, other), (other, one)):
                        if track.level < rival.level + log(3) and time - track.time <= _HIDDEN * self._unit:
                            meeting.add(track.number)
        return meeting

    def _waits(self, track: _Track) -> bool:
        return track.missed < DROPOUT * self._unit + self._hop / 2

    def _offers(self, lines: list[_Line], places: list[float], time: float) -> list[tuple[float, int, int, _Agility]]:
        """Each link that is cheap enough: its cost, the track's number, the line, and the agility that it needs."""
        if not lines:
            return []
        offers = []
        fastest, vaguest = max(abs(line.drift) for line in lines), max(line.variance for line in lines)
        for track in self._tracks:
            step = time - track.time
            expected = track.bins + step * track.drift
            reach = sqrt(2 * _MOST_COST * (track.covariance(step, _AGILITIES[-1], fastest)[0] + vaguest))
            base = _MISS * track.missed / self._unit + _NEW_TRACK / track.hits
            for k in range(bisect_left(places, expected - reach), bisect_right(places, expected + reach)):
                line = lines[k]
                cost, agility = inf, _AGILITIES[0]
                for other in _AGILITIES:
                    if cost > other.cost + 1 and (tried := track.cost(line, step, other) + other.cost) < cost:
                        cost, agility = tried, other
                cost += base + 2 * log1p((line.level - track.level) ** 2 / line.level_variance / 3)
                if cost < _MOST_COST:
                    offers.append((cost, track.number, k, agility))
        return offers
