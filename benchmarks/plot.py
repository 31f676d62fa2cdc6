"""Draw docs/speed.svg from the rows of docs/benchmarks.md that have a target against a peer."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
ROW = r"^\| ([^|]+) \| (\d+)× \|[^|]+\|[^|]+\| ([\d.]+)× \(([\d.]+) to ([\d.]+)\)"
WIDTH, LEFT, DOUBLING, LINE = 890, 350, 90, 28
SMALLEST = 0.6


def x(ratio: float | str) -> int:
    return round(LEFT + DOUBLING * math.log2(float(ratio) / SMALLEST))


def text(left: int, top: int, words: str, anchor: str) -> str:
    return f'<text x="{left}" y="{top + 4}" text-anchor="{anchor}">{words}</text>'


def main() -> None:
    rows = re.findall(ROW, (DOCS / "benchmarks.md").read_text(), re.MULTILINE)
    bottom, shapes = LINE * (len(rows) + 1), []
    for ratio in (1, 2, 5, 10, 20):
        shapes.append(f'<path d="M{x(ratio)} 10V{bottom - 10}" stroke="#ddd"/>')
        shapes.append(text(x(ratio), bottom, f"{ratio}×", "middle"))
    for number, (work, target, ratio, low, high) in enumerate(rows, 1):
        y, colour = LINE * number, "#1f77b4" if float(ratio) >= float(target) else "#d95f02"
        shapes += [
            text(LEFT - 12, y, work.replace("`", ""), "end"),
            f'<path d="M{x(low)} {y}H{x(high)}" stroke="{colour}" stroke-width="3"/>',
            f'<circle cx="{x(ratio)}" cy="{y}" r="5" fill="{colour}"/>',
            f'<path d="M{x(target)} {y - 9}v18" stroke="black" stroke-width="2"/>',
            text(max(x(high), x(target)) + 10, y, f"{float(ratio):.1f}×", "start"),
        ]
    legend = "Times as fast as the peer: median and range. The black mark is the target."
    shapes.append(text(WIDTH - 10, bottom + LINE, legend, "end"))
    size = f'width="{WIDTH}" height="{bottom + 2 * LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 13px sans-serif">'
    lines = [opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]
    (DOCS / "speed.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
