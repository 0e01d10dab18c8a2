"""Options that several commands share."""

from typing import Annotated

from typer import Option

Force = Annotated[bool, Option("--force", help="Replace a file that would otherwise be kept. Never an input.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No notes or progress; errors and results are still printed.")]
Window = Annotated[str | None, Option(metavar="NAME", help="Taper of the figure's FFT curve, such as hann.")]

Dataset = Annotated[str | None, Option(metavar="NAME", help="The array or variable to read.")]
Column = Annotated[str | None, Option(metavar="NAME", help="The table column or channel to read.")]
Time = Annotated[str | None, Option(metavar="NAME", help="The column or array of sample times, which may be uneven.")]
TimeUnit = Annotated[str | None, Option(metavar="UNIT", help="Give frequencies in cycles per this unit, such as day.")]
Fs = Annotated[float | None, Option(metavar="RATE", help="Sample rate; overrides the file's.")]
Axis = Annotated[int | None, Option(metavar="K", help="The time axis of a 2-D array.")]
Iq = Annotated[bool, Option("--iq", help="Two real columns or channels are I and Q.")]
Format = Annotated[str | None, Option(metavar="NAME", help="Sample type of a raw file, such as cf32_le.")]
