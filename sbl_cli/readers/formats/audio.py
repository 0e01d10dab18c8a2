"""WAV, and the other audio formats of libsndfile, which scales integers to ±1."""

from __future__ import annotations

import os
import re
import threading

import numpy as np
import soundfile

from sbl_cli.readers.contents import Contents, Index, Variable
from sbl_cli.readers.faults import Unreadable
from sbl_cli.readers.formats.file import File

_UNKNOWN_SIZE = 0x7FFF0000  # a program that writes to a pipe puts this, or more, in the header


def read(file: File) -> Contents:
    sound = file.stack.enter_context(soundfile.SoundFile(os.fsencode(file.path)))
    # libsndfile reads as much as there is of a file that was cut short, and says so only in its log.
    if sizes := re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE):
        promised, present = map(int, sizes.groups())
        if present < promised < _UNKNOWN_SIZE:
            raise Unreadable.cut_short(promised, present)
    dtype = "float32" if sound.subtype == "FLOAT" else "float64"
    lock = threading.Lock()

    def load(index: Index) -> np.ndarray:
        count = index[0].stop - index[0].start
        with lock:
            sound.seek(index[0].start)
            frames = sound.read(count, dtype=dtype)
        if len(frames) < count:
            raise Unreadable.cut_short()
        return frames[(slice(None), *index[1:])]

    signal = Variable.channels(sound.frames, sound.channels, stored=sound.subtype, load=load)
    return Contents(sound.format, [signal.stating({"sample rate": sound.samplerate})])
