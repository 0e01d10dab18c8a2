"""A file as a dictionary of atoms."""

from __future__ import annotations

import numpy as np

from sbl_cli.readers import names
from sbl_cli.readers.contents import Contents
from sbl_cli.readers.faults import Unreadable, listing, require_memory


def dictionary_of(contents: Contents) -> np.ndarray:
    """The only matrix, or a table's numeric columns side by side."""
    numeric = [v for v in contents.variables if v.kind == "number" and v.size]
    matrices = [v for v in numeric if len(v.shape) == 2]
    parts = [v for v in matrices if not v.is_vector] or [v for v in matrices if v.size > 1]
    if len(parts) > 1:
        raise Unreadable(f"holds {len(parts)} matrices ({listing(v.name for v in parts)}); save the dictionary alone")
    parts = parts or [v for v in numeric if v.column and names.key(v.column) != "index"]
    if not parts:
        raise Unreadable("holds no matrix; a dictionary has one row per sample and one column per atom")
    size = sum(v.size for v in parts)
    require_memory(32 * size, f"a dictionary of {size:,} entries", "use fewer atoms or samples")
    matrix = np.column_stack([v.whole() for v in parts])
    if not (finite := np.isfinite(matrix)).all():
        row, column = np.argwhere(~finite)[0]
        raise Unreadable(f"has a missing or infinite entry in row {row} of atom {column}; a dictionary must be finite")
    return np.ascontiguousarray(matrix, dtype=np.complex128 if np.iscomplexobj(matrix) else np.float64)
