"""Figure files and windows."""

import io
import subprocess
import sys

import pytest
from matplotlib.figure import Figure

from sbl_cli import plots


@pytest.mark.parametrize("format", ["png", "svg", "pdf"])
def test_only_saved_figures_carry_the_tag_and_saving_is_repeatable(tmp_path, format):
    figure, again = Figure(), io.BytesIO()
    figure.text(0, 0, "sbl figure")
    plots.save(figure, tmp_path / "ours", format)
    plots.save(figure, again, format)
    figure.savefig(tmp_path / "theirs", format=format)
    assert plots.is_tagged(tmp_path / "ours")
    assert not plots.is_tagged(tmp_path / "theirs")
    assert again.getvalue() == (tmp_path / "ours").read_bytes()


def test_other_files_carry_no_tag(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "notes").write_text("/Creator (sbl figure)")
    assert not any(plots.is_tagged(tmp_path / name) for name in ("empty", "notes", "missing", "."))


def test_matplotlib_loads_on_drawing_and_pyplot_never():
    script = """
import io, sys, sbl_cli
from sbl_cli import plots
plots.check_window("hann")
result = sbl_cli.estimate(sbl_cli.simulate(seed=1))
assert "matplotlib" not in sys.modules
plots.save(plots.draw(result), io.BytesIO(), "png")
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_showing_hands_the_figure_to_the_backend(tmp_path):
    (tmp_path / "screen.py").write_text("""
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

class Window(FigureManagerBase):
    def show(self):
        print(self.canvas.figure.get_suptitle())

class FigureCanvas(FigureCanvasAgg):
    manager_class = Window
""")
    script = """
import matplotlib.figure
from sbl_cli import plots
matplotlib.use("module://screen")
figure = matplotlib.figure.Figure()
figure.suptitle("on screen")
plots.show(figure)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "on screen\n"


def test_showing_without_a_display_is_a_clear_error(sbl):
    sbl("simulate", "--seed", 1)
    sbl("estimate", "signal.h5", "-o", "out.h5")
    assert "needs a display" in sbl("plot", "out.h5", "--show", status=1, env={"MPLBACKEND": "agg"}).stderr
