"""Moves that change a component's shape. Rival descriptions of each region are scored, and the best one wins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import ceil, inf, log, log2

import numpy as np

from sbl_cli.devices import Array, to_host
from sbl_cli.devices.tuning import progress
from sbl_cli.frozen import frozen
from sbl_cli.lines.background.bumps import PROMINENCE
from sbl_cli.lines.counting.survey import Survey
from sbl_cli.lines.evidence import broad, score
from sbl_cli.lines.evidence.broad import Humps
from sbl_cli.lines.fitting.sums import MOST_ENTRIES
from sbl_cli.lines.model.cells import CELL
from sbl_cli.lines.model.lineset import LineSet, marked
from sbl_cli.lines.model.shapes import FREQUENCY, PARAMETERS, widened
from sbl_cli.lines.reshaping.likelihood import SETTLED
from sbl_cli.lines.reshaping.neighbourhood import Local, Neighbourhood, Verdict
from sbl_cli.lines.reshaping.regions import MARGIN, Region
from sbl_cli.lines.reshaping.rivals import Contents

_TURN, _SHORTEST_TURN = 2**19, 8
"""Samples times regions in a turn, which is about a second's work; and the fewest regions."""

_TEETH = (1, 2, 5)
"""Numbers of lines that are tried beside a hump that would replace them."""

_NOTICEABLE = 3.0
"""Nats that a hump must gain by being solved again for the lines around it to need another look."""


@frozen
class _Move:
    """A better description of a region, on the host: the places of what goes, and what comes."""

    region: Region
    gain: float
    lines_gone: np.ndarray
    humps_gone: np.ndarray
    lines: np.ndarray
    hump: Humps | None

    @property
    def merit(self) -> float:
        """Of descriptions that the data can hardly tell apart, the one with more steady lines stands."""
        return self.gain + score.SURCHARGE * max(self.region.teeth - 1, 0)

    @property
    def is_pedestal(self) -> bool:
        """Whether the hump is only the noise under lines that stand, and wide enough for the floor to follow."""
        if self.hump is None or not self.region.teeth or len(self.humps_gone) or float(self.hump.middle[0]) == 0:
            return False
        return float(self.hump.half_width[0]) > score.LINK

    @property
    def is_refit(self) -> bool:
        return self.region.hump >= 0 and self.hump is not None and not len(self.lines_gone) and not len(self.lines)

    def disturbs(self, regions: np.ndarray, period: float) -> bool:
        """Whether it is too near any of those (T, 2) middles and half widths."""

        def reaches(bins: float, reach: float) -> bool:
            distance = abs(regions[:, 0] - bins) % period
            return bool((np.minimum(distance, period - distance) - regions[:, 1] < reach).any())

        if self.is_refit or not len(regions):
            return False
        if reaches(*self.region.extent):
            return True
        # New lines are fitted again with all the others, but a hump's waveform stays, out to its skirts.
        hump = self.hump
        return bool(hump and reaches(float(hump.centre[0]), min(2 * MARGIN, 4 + 10 * float(hump.half_width[0]))))


def reshape(survey: Survey, humps: Humps, regions: list[Region]) -> tuple[LineSet, Humps, Array]:
    """The lines and humps after the best moves, and (B,) which signals changed."""
    problem, fitted, xp = survey.problem, survey.fitted, survey.problem.xp
    heights, bins = to_host(fitted.heights), to_host(fitted.lines[:, FREQUENCY])
    moves, waiting = [], _by_strength(regions, to_host(fitted.row), bins, heights, problem.length)
    while waiting:
        moves += (won := _moves(survey, humps, [region for turn, region in waiting if not turn]))
        going = {move.region.row for move in won if not move.is_refit}
        waiting = [(turn - 1, region) for turn, region in waiting if turn and region.row in going]
    period = problem.length if problem.cyclic else inf
    leading = _compatible(moves, period)
    moves += _moves(survey, humps, [region for move in leading for region in _with_teeth(move, bins, heights)])

    lines_stay, humps_stay = np.ones(len(fitted.row), bool), np.ones(len(humps), bool)
    changed, new_lines, new_humps = np.zeros(len(problem), bool), [], []
    for move in _compatible(moves, period):
        region = move.region
        if move.is_pedestal:
            continue
        lines_stay[move.lines_gone] = humps_stay[move.humps_gone] = False
        changed[region.row] |= not move.is_refit or move.gain > _NOTICEABLE
        new_lines.append(LineSet(xp.full(len(move.lines), region.row), xp.asarray(move.lines)))
        new_humps += [move.hump] if move.hump else []
    lines = LineSet.join([LineSet(fitted.row, fitted.lines).take(xp.asarray(lines_stay)), *new_lines])
    humps = Humps.join([humps.take(xp.asarray(humps_stay)), *new_humps])
    # A hump that fills its window leaves the noise there unmeasured.
    humps = replace(humps, noise=xp.maximum(humps.noise, survey.noise.floor_in_cells()[0].min(axis=1)[humps.row]))
    return lines, humps.take(xp.argsort(humps.row, kind="stable")), xp.asarray(changed)


def _compatible(moves: list[_Move], period: float) -> Iterator[_Move]:
    """The best that do not disturb each other: each was judged as if it were the only one."""
    taken: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((0, 2)))
    humps_gone: set[int] = set()
    for move in sorted(moves, key=lambda move: (move.is_refit, -move.merit)):
        row = move.region.row
        if humps_gone.isdisjoint(move.humps_gone) and not move.disturbs(taken[row], period):
            taken[row] = np.concatenate([taken[row], [move.region.extent]])
            humps_gone.update(move.humps_gone)
            yield move


def _with_teeth(move: _Move, bins: np.ndarray, heights: np.ndarray) -> Iterator[Region]:
    """Beside a hump that is sized to hold them all, no line is significant; so the strongest are tried as a group.

    Any hump has one peak, so a lone line must beat it outright.
    """
    if move.hump is None or move.region.hump >= 0:
        return
    if move.region.surcharge < score.SURCHARGE and float(move.hump.half_width[0]) < 1:  # one more modulated tone
        return
    tall, place = heights[move.lines_gone], bins[move.lines_gone]
    beside = (tall > tall[:, None]) & (abs(place - place[:, None]) < score.NEAR)
    teeth, centre = np.sort(tall[~beside.any(axis=1)])[::-1], float(move.hump.centre[0])
    for count in sorted({min(count, len(teeth)) for count in _TEETH} - {0}):
        goal = move.gain - score.SURCHARGE * (count > 1)
        yield move.region._replace(cap=teeth[count - 1], teeth=count, goal=goal, centre=centre)


def _by_strength(
    regions: list[Region], row: np.ndarray, bins: np.ndarray, heights: np.ndarray, n: int
) -> list[tuple[int, Region]]:
    """Each region's turn. A trial costs a pass over the record, so the turns end with one that wins nothing."""
    own, turns, size = defaultdict(list), [], max(_TURN // n, _SHORTEST_TURN)
    for region in regions:
        lines = slice(*np.searchsorted(row, [region.row, region.row + 1]))
        inside = heights[lines][(bins[lines] - region.low) % n <= region.high - region.low]
        if region.hump < 0 and len(inside):
            own[region.row].append((inside.max(), region))
        else:
            turns.append((0, region))
    for ranked in own.values():
        turns += [(k // size, region) for k, (_, region) in enumerate(sorted(ranked, reverse=True))]
    return turns


def _moves(survey: Survey, humps: Humps, regions: list[Region]) -> list[_Move]:
    sizes, (_, snapshots, n) = defaultdict(list), survey.residual.shape
    moves: list[_Move] = []
    imaged = to_host(survey.problem.may_alias).tolist() if survey.problem.real else None
    for region in regions:
        size = max(2 ** ceil(log2(region.high - region.low + 2 * MARGIN)), broad.WINDOWS[region.wide])
        far = min(region.low, n / 2 - region.high) > min(size, broad.WINDOWS[-1])
        folded = imaged is not None and region.high + region.low < size / 2  # their windows hold fewer values
        sizes[size, imaged is not None and far and not imaged[region.row], folded].append(region)
    for (size, one_sided, _), alike in sizes.items():
        step = max(MOST_ENTRIES // (snapshots * (n + 4 * min(size, broad.WINDOWS[-1]) ** 2)), 1)
        for first in range(0, len(alike), step):
            progress()
            moves += _contest(survey, humps, alike[first : first + step], size, one_sided)
    return moves


def _contest(survey: Survey, humps: Humps, regions: list[Region], size: int, one_sided: bool) -> Iterator[_Move]:
    contents, xp = Contents(survey, humps, regions, size), survey.problem.xp
    rivals, contested = list(contents.waveforms()), contents.may_be_broad.copy()
    for rival in rivals:
        contested[rival.which] = True
    chosen, number = xp.flatnonzero(contested), contested.cumsum() - 1
    if not len(chosen):
        return
    contest = _Contest(survey, contents, chosen, one_sided)
    for rival in rivals:
        contest.try_lines(number[rival.which], *rival[1:])
    contest.try_lines(xp.flatnonzero(contest.humps_gone[1].any(axis=1)))
    contest.try_hump(xp.flatnonzero(contents.may_be_broad[chosen]))
    gain, places, used, numbers = map(to_host, (contest.best - contest.incumbent, *contest.local, chosen))
    hump_places, hump_used = map(to_host, contest.humps_gone)
    for k, (kept, lines, hump) in contest.winners.items():
        gone = places[k][used[k] & ~kept[: used.shape[1]]]
        yield _Move(regions[numbers[k]], float(gain[k]), gone, hump_places[k][hump_used[k]], lines, hump)


class _Contest:
    """The neighbourhoods of the `chosen` regions, with the score of what they have now and of its best rival."""

    def __init__(self, survey: Survey, contents: Contents, chosen: Array, one_sided: bool) -> None:
        problem, xp, humps = contents.problem.only(chosen), survey.problem.xp, contents.humps
        self.problem = problem
        self.row, (self.middle, self.start) = contents.row[chosen], (part[chosen] for part in contents.hump())
        self.noise, window = survey.noise, min(contents.size, broad.WINDOWS[-1])
        bins = xp.rint(self.middle)[:, None] + xp.arange(-window // 2, window // 2)

        places, member = contents.places[chosen], contents.member[chosen]
        distance = abs(problem.wrap(survey.fitted.lines[places, FREQUENCY] - self.middle[:, None]))
        order, used = marked(
            xp.arange(places.shape[1]) + 0 * places, contents.used[chosen] & (distance < window / 2 + 3) | member
        )
        places, member, standing = (
            xp.take_along_axis(part, order, axis=1) for part in (places, member, contents.standing[chosen])
        )
        self.local = places, used
        lines, amplitudes = survey.lines_at(places, used)
        self.others = Local(lines, amplitudes, used & standing, used & ~member & ~standing)

        places, member = contents.hump_places[chosen], contents.hump_member[chosen]
        self.humps_gone = marked(places, member)
        distance = abs(problem.wrap(humps.middle[places] - self.middle[:, None]))
        overlapping = contents.hump_used[chosen] & ~member & (distance < (window + humps.window[places]) / 2)
        parts = (
            (lines, amplitudes, None),
            humps.atoms_of(*self.humps_gone),
            humps.atoms_of(*marked(places, overlapping)),
        )
        level, surcharge = survey.noise.stiff_at(self.row[:, None], bins) + 0 * bins, contents.surcharge[chosen]
        sums = survey.sums_at(self.row, bins)
        self.place = Neighbourhood.of(problem, bins, sums, level, parts, surcharge, one_sided=one_sided)
        verdict = self.place.judge(
            Local(lines, amplitudes, used, used & False), xp.full(len(chosen), inf), with_own=True
        )
        self.price = score.hump_price(problem, self.middle, xp.exp(self.start[:, broad.HALF_WIDTH]), surcharge)
        gone = self.humps_gone[0]
        prices = humps.price[gone] + score.hump_price(
            problem, humps.middle[gone], humps.half_width[gone], surcharge[:, None]
        )
        seen = abs(problem.wrap(humps.middle[gone] - self.middle[:, None])) < window / 2
        self.incumbent = verdict.score - (prices * (self.humps_gone[1] & seen)).sum(axis=1)
        # A rival may not pass for noise what the floor, or the present description, does not.
        self.loudest = xp.maximum(verdict.noise, 1.25 * self.place.level)
        self.again = contents.refitted[chosen] >= 0
        # A hump in place of another pays no new surcharge, and would take even stronger lines for a nat or two.
        replaced = (survey.fitted.heights[self.local[0]] * (used & ~standing & ~self.others.optional)).sum(axis=1)
        held = (xp.exp(humps.parameters[gone, broad.POWER]) * self.humps_gone[1]).sum(axis=1)
        least = 2 * SETTLED + score.SURCHARGE * ((held > 0) & (replaced > 2 * held))  # two scores' errors, at least
        goal = xp.where(contents.teeth[chosen] > 0, contents.goal[chosen], least)
        self.best = xp.where(self.again, -inf, self.incumbent + goal)
        self.winners: dict[int, tuple[np.ndarray, np.ndarray, Humps | None]] = {}

    def try_lines(
        self, which: Array, lines: Array | None = None, amplitudes: Array | None = None, lean: Array | None = None
    ) -> None:
        """As in `Rival`."""
        if len(which):
            verdict = self.place.take(which).judge(
                self.others.take(which).beside(lines, amplitudes), self.loudest[which]
            )
            self._record(which, verdict, lean, None)

    def try_hump(self, which: Array) -> None:
        """A hump, and then the same beside a steady line wherever it may hide one."""
        problem, xp, start = self.problem, self.problem.xp, self.start[which]
        lines = amplitudes = None
        for _ in range(2):
            if not len(which):
                return
            place, middle, best = self.place.take(which), self.middle[which], self.best[which]
            local = self.others.take(which).beside(lines, amplitudes)
            verdict = place.judge(
                local,
                self._loudest_under(which, start),
                hump=(middle, start, self.price[which]),
                goal=xp.where(middle == 0, -inf, best),
            )
            humps = verdict.humps(self.row[which], middle, place.window)
            verdict = replace(verdict, score=xp.where(self._stands_out(humps) | self.again[which], verdict.score, -inf))
            self._record(which, verdict, lines, humps)
            nearly = 0.7 * score.threshold(problem.snapshots, problem.span, problem.false_alarm)
            hidden = xp.flatnonzero((verdict.score > best) & (verdict.missing[:, 1] > nearly))
            which, start, (bins, gain) = which[hidden], verdict.parameters[hidden], verdict.missing[hidden].T
            level = verdict.noise[hidden] + xp.exp(broad.log_spectrum(start, (bins - middle[hidden])[:, None]))[:, 0]
            size = xp.sqrt(gain * level / problem.mass[which] / problem.samples.shape[1]) / problem.per_sample
            lines = widened(problem.fold(bins)[:, None, None], PARAMETERS)
            amplitudes = size[:, None, None] + xp.zeros((problem.samples.shape[1], 1), complex)

    def _loudest_under(self, which: Array, start: Array) -> Array:
        """A wide hump's window cannot tell noise from its skirts, but the floor further out can."""
        xp, middle, loudest = self.problem.xp, self.middle[which], self.loudest[which]
        sides = middle[:, None] + 1.5 * broad.WINDOWS[-1] * xp.asarray([-1.0, 1.0])
        beyond = self.noise.floor_at(self.row[which, None], sides)[0].max(axis=1)
        wide = (start[:, broad.HALF_WIDTH] > log(score.LINK)) & (abs(middle) > broad.WINDOWS[-1])
        return xp.where(wide, xp.minimum(loudest, 1.25 * beyond), loudest)

    def _stands_out(self, humps: Humps) -> Array:
        """Whether each is well above the floor on both sides. One that only mends the floor, as at a cliff, is not."""
        xp = self.problem.xp
        sides = humps.centre[:, None] + (2 * humps.half_width[:, None] + CELL) * xp.asarray([-1.0, 1.0])
        top = xp.exp(humps.parameters[:, broad.POWER]) / xp.maximum(humps.half_width, 0.25)
        return (top > PROMINENCE * self.noise.stiff_at(humps.row[:, None], sides).max(axis=1)) | (humps.middle == 0)

    def _record(self, which: Array, verdict: Verdict, lines: Array | None, humps: Humps | None) -> None:
        better = verdict.score > self.best[which]
        self.best[which] = self.problem.xp.where(better, verdict.score, self.best[which])
        kept, numbers = to_host(verdict.kept), to_host(which)
        new = np.zeros((len(which), 0, PARAMETERS)) if lines is None else to_host(lines)
        for k in np.flatnonzero(to_host(better)).tolist():
            self.winners[int(numbers[k])] = kept[k], new[k], None if humps is None else humps.take(slice(k, k + 1))
