"""The E-step for snapshots whose gaps differ.

Snapshots are independent given γ and σ², and each has the C of its own samples. So the log evidence is a sum over
them, and |q|², s, tr C⁻¹ and the misfit are means over them. Those that share their gaps share one E-step.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from sbl_cli.devices import Array, namespace, to_host
from sbl_cli.frozen import frozen
from sbl_cli.spectrum.batch import Batch
from sbl_cli.spectrum.models import fourier_steps
from sbl_cli.spectrum.step import EStep, Moments


@frozen
class _Part:
    """Groups that are measured together, as `rows` of a step. `members` (rows, K) are their snapshots."""

    step: EStep
    rows: Array
    members: Array


class GroupedStep(EStep):
    """For one signal with `present` (1, L, N)."""

    def __init__(self, batch: Batch, tol: float) -> None:
        super().__init__(batch)
        assert batch.present is not None
        self.masks = batch.present[0]
        self.present = batch.present.mean(axis=1)
        self.parts = list(_parts(batch, tol))
        steps = [part.step for part in self.parts]
        self.floor = max(step.floor for step in steps)
        self.copies = steps[0].copies
        self.oversample = min(step.oversample for step in steps)

    def measure(self, rows: Array, gamma: Array, noise: Array, iteration: int) -> Moments:
        xp = self.xp
        x = xp.zeros(self.samples.shape, complex)
        sums, trace, misfit = xp.zeros((1, self.size), complex), xp.zeros(1), xp.zeros(1)
        for part in self.parts:
            groups, each = part.members.shape
            moments = part.step.measure(part.rows, gamma.repeat(groups, axis=0), noise.repeat(groups), iteration)
            share = each / x.shape[1]
            sums += share * moments.sums.sum(axis=0)
            trace += share * moments.trace.sum()
            misfit += share * moments.misfit.sum()
            if part.step.n == self.n:
                x[0][part.members] = moments.x
            else:  # a step of one group, which holds only the samples present
                x[0][part.members.T, xp.flatnonzero(self.masks[part.members[0, 0]])] = moments.x[0]
        return Moments(x, sums, trace, misfit)

    def project(self, x: Array) -> Array:
        raise TypeError("several snapshots have no single q; their mean |q|² is among the moments")


def _parts(batch: Batch, tol: float) -> Iterator[_Part]:
    assert batch.present is not None
    xp = namespace(batch.samples)
    for group in _groups(to_host(batch.present[0])):
        members = xp.asarray(group)
        alike = replace(batch, samples=batch.samples[0][members], present=batch.present[0][members[:, 0]])
        for step, slots in fourier_steps(alike, tol):
            for rows in step.blocks(len(slots)):
                yield _Part(copy(step), rows, members[slots[rows]])  # a step may remember its last rows' solution


def _groups(present: np.ndarray) -> list[np.ndarray]:
    """For each K, the groups (G, K) of K snapshots with one mask, fewest samples first. Empty ones are left out."""
    by_mask: dict[bytes, list[int]] = {}
    counts = present.sum(axis=1)
    for snapshot in np.argsort(counts, kind="stable")[np.sort(counts) > 0].tolist():
        by_mask.setdefault(present[snapshot].tobytes(), []).append(snapshot)
    by_size: dict[int, list[list[int]]] = {}
    for members in by_mask.values():
        by_size.setdefault(len(members), []).append(members)
    return [np.array(groups) for groups in by_size.values()]
