"""Draws each engine's rate of counting words, beside the guarantee that it gave."""

from html import escape
from statistics import median

from .engines import SQUALL
from .results import Results, rounded
from .rows import CHART

WIDTH, LEFT, RIGHT, TOP, PITCH, BAR = 760, 190, 60, 48, 40, 24
OURS, THEIRS, INK, FAINT = "#0969da", "#afb8c1", "#1f2328", "#59636e"
TITLE = "Word count, million words a second"


def text(x: float, y: float, content: str, size: int, attributes: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}" {attributes}>{escape(content)}</text>'


def draw(results: Results) -> str:
    figures = {name: figure for name, figure in CHART.items() if results.has(figure.run)}
    if not figures:
        raise ValueError("a chart needs a row with a word count at full rate")
    values = {name: results.values(figure) for name, figure in figures.items()}
    scale = (WIDTH - LEFT - RIGHT) / max(map(max, values.values()))
    height = TOP + PITCH * len(figures) + 32

    shapes = [text(16, 28, TITLE, 16, 'font-weight="bold"')]
    for place, name in enumerate(sorted(values, key=lambda name: -median(values[name]))):
        figure, rates = figures[name], values[name]
        top = TOP + PITCH * place
        middle = top + BAR / 2
        low, high = LEFT + min(rates) * scale, LEFT + max(rates) * scale
        colour = OURS if figure.run.engine == SQUALL else THEIRS
        shapes += [
            text(LEFT - 10, middle - 2, name, 14, 'text-anchor="end"'),
            text(LEFT - 10, middle + 12, figure.guarantee, 11, f'text-anchor="end" fill="{FAINT}"'),
            f'<rect x="{LEFT}" y="{top}" width="{median(rates) * scale:.1f}" height="{BAR}"'
            f' fill="{colour}"/>',
            f'<path d="M{low:.1f} {middle}H{high:.1f}" stroke="{INK}" stroke-width="1.5"/>',
            text(high + 8, middle + 5, rounded(median(rates)), 14, 'font-weight="bold"'),
        ]
    method = f"Median and range of {len(results.rounds)} interleaved rounds"
    note = f"{method}. {results.context['Machine']}. Commit {results.context['Commit']}."
    shapes.append(text(16, height - 14, note, 11, f'fill="{FAINT}"'))

    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
            f' viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" fill="{INK}" role="img">',
            f"<title>{TITLE}</title>",
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
