"""The learning-curve figure."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nlgrad.report.styles import STYLES
from nlgrad.study import Result

_PANELS = (("train_loss", "Training loss", 1), ("test_accuracy", "Test accuracy (%)", 100))
_MOST_MARKERS = 12


def curves_figure(results: Sequence[Result], title: str) -> Figure:
    """Draw each run's training loss and test accuracy against the epoch."""
    # A bare Figure needs no display, and leaves pyplot's global state alone.
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    figure.suptitle(title)
    for axes, (curve, axis_label, scale) in zip(figure.subplots(1, 2), _PANELS, strict=True):
        for result in results:
            style = STYLES[result.optimizer]
            # The untrained model is left out: its score would flatten all the others.
            values = [scale * value for value in result.history[curve][1:]]
            axes.plot(
                range(1, len(values) + 1),
                values,
                label=style.label + (" (diverged)" if result.diverged else ""),
                color=style.colour,
                linestyle=style.line,
                marker=style.marker,
                markevery=1 + len(values) // _MOST_MARKERS,
            )
        axes.set(xlabel="Epoch", ylabel=axis_label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.9")
    figure.axes[0].legend(handlelength=3.5)
    return figure


def as_png(figure: Figure) -> bytes:
    """Render a figure, leaving it to the caller to store."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    return picture.getvalue()
