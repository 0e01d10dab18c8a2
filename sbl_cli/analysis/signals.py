"""A chunk of signals in the user's units: what `analysis.analyse` takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sbl_cli.analysis.band import Zoom
    from sbl_cli.spectrum.batch import Grid


@dataclass(frozen=True, kw_only=True)
class Signals:
    """Signals of one length and kind, on the host.

    samples: (signals, snapshots, N), real or complex, NaN at gaps. Without `joint` there is one snapshot.
    sample_rate: of `samples`; not used with `times`.
    times: (N,) uneven sample times, in any order, shared by all signals.
    errors: (N,) each sample's standard deviation. groups: (N,) its place in `group_names`. All signals share them.
    frame_grid: at uneven times, the grid that all frames share, in cycles per unit of `times`.
    dictionary: (N, M) atoms in place of the DFT grid.
    zoom: set where `samples` are a band cut out of a longer record.
    """

    samples: np.ndarray
    sample_rate: float = 1.0
    centre_frequency: float = 0.0
    times: np.ndarray | None = None
    errors: np.ndarray | None = None
    groups: np.ndarray | None = None
    group_names: tuple[str, ...] = ()
    frame_grid: Grid | None = None
    dictionary: np.ndarray | None = None
    zoom: Zoom | None = None
