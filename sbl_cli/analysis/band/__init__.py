"""Cut a band out of a long record, so that the estimate costs what the band costs.

The band is mixed to zero, filtered and resampled. Only outputs that the filter computes from samples of the record
alone are kept, so a steady or decaying sinusoid in the band stays exactly one sinusoid, with a gain of one.
"""

from sbl_cli.analysis.band.narrowing import narrow, narrowed_length
from sbl_cli.analysis.band.zoom import Zoom

__all__ = ["Zoom", "narrow", "narrowed_length"]
