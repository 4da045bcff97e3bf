"""The headline burst as a bar chart, in SVG."""

from html import escape

from bench.report import number
from bench.sheet import RATE, Sheet

_WIDTH, _LEFT, _LONGEST, _TOP, _ROW = 680, 205, 385, 68, 30


def svg(sheets: list[Sheet]) -> str:
    """One bar for each row, fastest first. Where sheets have the same row, the first is drawn."""
    figures = {row: sheet[row, RATE] for sheet in reversed(sheets) for row in sheet.rows}
    scale = _LONGEST / max(figure.high for figure in figures.values())
    height = _TOP + _ROW * len(figures) + 12
    title = "A burst: send, store, receive and acknowledge"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{title}</title>",
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="20" y="30" font-size="16" font-weight="bold">{title}</text>',
        '<text x="20" y="50" fill="#59636e">Messages a second, 256 bytes each, from Python. '
        "Bars are medians; lines span the rounds.</text>",
    ]
    for place, (row, figure) in enumerate(sorted(figures.items(), key=lambda item: -item[1].median)):
        y = _TOP + place * _ROW
        colour = "#3b82d6" if row.startswith("mailbox") else "#b1b9c2"
        low, high = _LEFT + figure.low * scale, _LEFT + figure.high * scale
        parts += [
            f'<text x="{_LEFT - 10}" y="{y + 15}" text-anchor="end">{escape(row)}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{max(1, figure.median * scale):.1f}" height="20" fill="{colour}"/>',
            f'<path d="M{low:.1f} {y + 10}H{high:.1f}" stroke="#1f2328"/>',
            f'<text x="{high + 8:.1f}" y="{y + 15}">{number(figure.median)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
