"""How each optimizer is named and drawn, the same in every table and figure."""

from typing import NamedTuple


class Style(NamedTuple):
    """Marker and dashes repeat what the colour says, for greyscale and colour-blind readers."""

    label: str
    colour: str
    marker: str
    line: str


# Okabe and Ito's colour-blind-safe palette. NL optimizers have the solid lines.
STYLES = {
    "nl-sgd": Style("NL-SGD", "#56B4E9", "v", "solid"),
    "nl-mom": Style("NL-Mom", "#0072B2", "o", "solid"),
    "nl-nag": Style("NL-NAG", "#009E73", "D", "solid"),
    "sgd": Style("SGD", "#CC79A7", "P", "dashed"),
    "momentum": Style("Momentum", "#E69F00", "s", "dashed"),
    "nag": Style("NAG", "#D55E00", "X", "dashed"),
    "adam": Style("Adam", "#000000", "^", "dotted"),
}
