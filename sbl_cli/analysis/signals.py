"""A chunk of signals in the user's units: what `analysis.analyse` takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sbl_cli.analysis.band import Zoom


@dataclass(frozen=True, kw_only=True)
class Signals:
    """Signals of one length and kind, on the host.

    samples: (signals, snapshots, N), real or complex, NaN at gaps. Without `joint` there is one snapshot.
    sample_rate: of `samples`; not used with `times`.
    times: (N,) uneven sample times, in any order, shared by all signals.
    dictionary: (N, M) atoms in place of the DFT grid.
    zoom: set where `samples` are a band cut out of a longer record.
    """

    samples: np.ndarray
    sample_rate: float = 1.0
    centre_frequency: float = 0.0
    times: np.ndarray | None = None
    dictionary: np.ndarray | None = None
    zoom: Zoom | None = None
