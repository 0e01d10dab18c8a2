"""Leaf kernels: the few functions that have a form for each device, and the one place that picks among them."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper

import numpy as np

from sbl_cli.devices.arrays import namespace
from sbl_cli.devices.tuning import compiled


class leaf[**P, R]:
    """A kernel whose decorated form is array code for any device; its first argument decides which.

    `@kernel.on_cpu` adds the form for compiled CPU runs and `@kernel.on_gpu` the form for CuPy arrays.
    """

    def __init__(self, portable: Callable[P, R]) -> None:
        self.portable = self.cpu = self.gpu = portable
        update_wrapper(self, portable)

    def on_cpu(self, form: Callable[P, R]) -> Callable[P, R]:
        self.cpu = form
        return form

    def on_gpu(self, form: Callable[P, R]) -> Callable[P, R]:
        self.gpu = form
        return form

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if namespace(args[0]) is not np:
            return self.gpu(*args, **kwargs)
        return (self.cpu if compiled() else self.portable)(*args, **kwargs)
