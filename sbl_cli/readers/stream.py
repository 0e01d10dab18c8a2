"""A recording that is still arriving."""

from __future__ import annotations

from dataclasses import dataclass

from sbl_cli.readers.contents import ENDLESS
from sbl_cli.readers.faults import reading
from sbl_cli.readers.formats import source_name
from sbl_cli.readers.formats.piped import Encoding, encoding_of
from sbl_cli.readers.interpret import interpret
from sbl_cli.readers.pipe import Pipe
from sbl_cli.readers.recording import Recording
from sbl_cli.settings import Selection


@dataclass(frozen=True)
class Stream:
    """`recording` has the length that the header promises, or ENDLESS. Only samples that have arrived can be read."""

    recording: Recording
    pipe: Pipe
    encoding: Encoding

    @classmethod
    def of(cls, pipe: Pipe, selection: Selection) -> Stream | None:
        """None unless the pipe's format can be read before it has ended."""
        source = source_name(pipe.path)
        with reading(source):
            if not (encoding := encoding_of(pipe, selection)):
                return None
            contents = encoding.contents(pipe, encoding.length)
        contents.source = source
        return cls(interpret(contents, selection), pipe, encoding)

    @property
    def arrived(self) -> int:
        return self.encoding.samples_in(self.pipe.arrived)

    def wait_for(self, samples: int) -> bool:
        """Whether that many arrive before the end."""
        with reading(self.recording.source):
            self.pipe.wait_for(self.encoding.bytes_for(samples))
        return self.arrived >= samples

    def release(self, samples: int) -> None:
        """So many will not be read again."""
        self.pipe.release(self.encoding.bytes_for(samples))

    def flaw(self) -> str | None:
        """What is wrong with the way that it ended, worded to follow its name."""
        promised = self.encoding.length
        if self.arrived < promised < ENDLESS:
            return f"ended after {self.arrived:,} of the {promised:,} samples that its header promises"
        if promised == ENDLESS and self.pipe.arrived != self.encoding.bytes_for(self.arrived):
            return "ended within a sample; it was cut short, or is of another type"
        return None
