"""The sections on time: how long a launch takes, why, and what would help."""

from aiefold.report.explanation import Explanation
from aiefold.report.page.markup import Markup, left_out, tag
from aiefold.report.page.tables import html_table
from aiefold.report.page.timeline import draw_timeline, work_style
from aiefold.report.prediction import Prediction
from aiefold.report.tables import actor_table, change_table, path_table, time_lines

_MOST_PARTS, _MOST_NOTES = 6, 12


def time_sections(explanation: Explanation) -> list[Markup]:
    if (prediction := explanation.prediction) is None:
        return [tag("section", tag("h2", "No time is predicted"), tag("p", str(explanation.untimed or "")))]
    headline, *notes = time_lines(prediction)
    notes += map(str, prediction.assumptions)
    time, _, bound = headline.partition(". ")
    parts = [each for each in prediction.critical_path[:_MOST_PARTS] if each.time_us >= prediction.time_us / 200]
    path = path_table(prediction)
    why = html_table(path._replace(rows=path.rows[: len(parts)]), [f"by-{work_style(each.kind)}" for each in parts])
    changes = [tag("p", "No change that was simulated gains anything.")]
    if prediction.changes:
        changes = html_table(change_table(prediction))
    summary = tag(
        "section",
        tag("p", tag("span", f"{time}.", class_="headline"), f" {bound}"),
        _path_bar(prediction),
        tag("div", tag("div", *why), tag("div", *changes), class_="pair"),
        *(tag("p", each, class_="quiet") for each in notes[:_MOST_NOTES]),
        *left_out(len(notes) - _MOST_NOTES, "note"),
    )
    shares = tag("details", tag("summary", "Each actor's shares"), *html_table(actor_table(prediction)))
    return [summary, tag("section", tag("h2", "Timeline"), *draw_timeline(prediction), shares)]


def _path_bar(prediction: Prediction) -> Markup:
    """The critical path by kind of work."""
    shares: dict[str, float] = {}
    for each in prediction.critical_path:
        shares[work_style(each.kind)] = shares.get(work_style(each.kind), 0) + each.time_us / prediction.time_us
    parts = []
    for style, share in sorted(shares.items(), key=lambda each: -each[1]):
        said = f"{style} {share:.0%}"
        parts.append(tag("i", *[said] * (share > 0.1), class_=f"by-{style}", style=f"width:{share:.2%}", title=said))
    return tag("div", *parts, class_="path")
