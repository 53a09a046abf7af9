"""`explain --jobs` on one screen."""

from gpuwhy.model.survey import Survey
from gpuwhy.report import survey_wording as words
from gpuwhy.report.screen import Screen
from gpuwhy.report.text import WIDTH
from gpuwhy.report.wording import some

_HEIGHT, _FEWEST_CAUSES, _MOST_CAUSES, _MOST_NOTES = 40, 4, 15, 3


def render(survey: Survey, *, width: int = WIDTH, colour: bool = False, height: int | None = None) -> str:
    """Causes give way first, and then patterns shrink to a heading and a step."""
    others, nothing = words.the_others(survey), words.nothing_in_common(survey)
    headline = words.headline(survey) + (f"; {others}" if others else "")
    for in_full in range(min(len(survey.patterns), 4), -1, -1):
        for causes in range(_MOST_CAUSES, _FEWEST_CAUSES - 1, -1):
            screen = _laid_out(survey, Screen(width, colour), headline, nothing, in_full, causes)
            if screen.height() < (height or _HEIGHT):
                return str(screen)
    screen.close_gaps()
    return str(screen)


def _laid_out(survey: Survey, screen: Screen, headline: str, nothing: str, in_full: int, causes: int) -> Screen:
    screen.heading("jobs", "bold", headline)
    shown = survey.patterns[: in_full + 3]
    for place, pattern in enumerate(shown):
        screen.gap()
        screen.heading(f"common[{pattern.about}]", "red", pattern.summary)
        if place < in_full:
            screen.row("seen", pattern.basis, most=2)
            names = words.examples(survey, pattern, len(pattern.jobs))
            screen.row("jobs", some(names, max((screen.room - 16) // (len(names[0]) + 2), 1)), most=1)
        screen.row("fix", pattern.step.text, style="green", most=2 if place < in_full else 1)
        if pattern.step.command and place < in_full:
            screen.command(pattern.step.command)
    if rest := survey.patterns[len(shown) :]:
        screen.row("also", some([pattern.subject for pattern in rest], 6), most=1)
    if nothing:
        screen.row("in common", nothing, most=2)
    if survey.losses:
        screen.gap()
        screen.listing(words.loss_table(survey, causes), numbers=2, elastic=3)
    screen.gap()
    screen.rows("note", survey.notes, style="dim", most=_MOST_NOTES, lines=3)
    if survey.next_step:
        screen.row("next", survey.next_step.text, style="green", most=2)
        screen.command(survey.next_step.command or "")
    if survey.losses:
        screen.row("more", "-o jobs.html, or --format csv, lists every job", style="dim", most=1)
    return screen
