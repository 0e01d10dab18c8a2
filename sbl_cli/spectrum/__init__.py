"""The SBL spectrum: one EM loop, and an E-step for each model."""

from sbl_cli.spectrum.em import Spectrum
from sbl_cli.spectrum.solver import solve

__all__ = ["Spectrum", "solve"]
