"""Draws before-and-after bars as an SVG that reads on a light or a dark page."""

from dataclasses import dataclass
from html import escape

_PANEL_WIDTH, _HEIGHT, _PADDING = 290, 150, 20
_BAR_LEFT, _LONGEST_BAR, _BAR_HEIGHT = 50, 130, 24
_ROWS = (("Before", "#9aa4b1"), ("After", "#1f6feb"))


@dataclass
class Panel:
    title: str
    note: str
    values: tuple[float, float]
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.labels = self.labels or tuple(f"{value:g}" for value in self.values)


def _text(x: float, y: float, words: str, style: str = 'fill="#57606a"') -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(words)}</text>'


def _panel(panel: Panel, left: int) -> list[str]:
    strong = 'fill="#1f2328" font-weight="600"'
    parts = [_text(left, 32, panel.title, f'{strong} font-size="15"'), _text(left, 52, panel.note)]
    for row, (name, colour) in enumerate(_ROWS):
        top, bar = 68 + row * (_BAR_HEIGHT + 10), left + _BAR_LEFT
        length = max(2, round(_LONGEST_BAR * panel.values[row] / (max(panel.values) or 1)))
        parts += [
            _text(left, top + 17, name),
            f'<rect x="{bar}" y="{top}" width="{length}" height="{_BAR_HEIGHT}" fill="{colour}"/>',
            _text(bar + length + 6, top + 17, panel.labels[row], strong),
        ]
    return parts


def chart(panels: list[Panel]) -> str:
    width = _PANEL_WIDTH * len(panels) + _PADDING
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{_HEIGHT}"'
        f' viewBox="0 0 {width} {_HEIGHT}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="13">',
        "<title>A chain of five services, before and after deadline-fix</title>",
        f'<rect width="{width}" height="{_HEIGHT}" rx="8" fill="#ffffff"/>',
    ]
    for index, panel in enumerate(panels):
        lines += _panel(panel, _PADDING + index * _PANEL_WIDTH)
    return "\n".join([*lines, "</svg>", ""])
