"""Reach one verdict on an entry's challenger, and write its page."""

from pathlib import Path
from typing import Any

from markupsafe import Markup

from skewfit.report.page import templates
from stages.common import run_step, sha256
from stages.own.places import Places
from stages.own.records import REPORT, Check, Comparison, Fit, Version

_STATUSES: dict[str, Any] = {
    **dict.fromkeys(("first model", "better", "no clear difference", "unchanged"), "promoted"),
    **dict.fromkeys(("fails the check", "misses its goal", "worse"), "rejected"),
    **dict.fromkeys(("too few new rows", "no skill shown"), "deferred"),
}


def page(name: str) -> None:
    """Write the challenger's row for the history, and its report under the verdict."""
    places = Places(name)
    check, fit = Check.read(places.work), Fit.read(places.work)
    comparison, model_hash = Comparison.read(places.work), sha256(places.challenger)
    own, paired = next(iter(fit.scores.values()), {}), comparison.main
    verdict, reason = _verdict(model_hash, check, fit, comparison)
    row = Version(
        status=_STATUSES[verdict],
        verdict=verdict,
        reason=reason,
        metric=fit.metric,
        score=own.get("estimate"),
        score_low=own.get("low"),
        score_high=own.get("high"),
        alert_rate=fit.alert_rate,
        rows=check.rows,
        new_rows=check.new_rows,
        compared_rows=comparison.rows,
        compared_score=paired.get("new"),
        current_score=paired.get("old"),
        difference=paired.get("difference"),
        difference_low=paired.get("low"),
        difference_high=paired.get("high"),
        data_hash=check.data_hash,
        model_hash=model_hash,
    )
    row.write(places.work)
    report = Markup((places.work / REPORT).read_text(encoding="utf-8"))
    template = templates(Path(__file__).parent).get_template("page.jinja")
    text = template.render(name=name, row=row, check=check, grid=comparison.grid, report=report)
    places.page.parent.mkdir(parents=True, exist_ok=True)
    places.page.write_bytes(text.encode(errors="replace"))
    print(f"Verdict: {verdict}. {reason}\nThe challenger's page is {places.page}")


def _verdict(model_hash: str, check: Check, fit: Fit, comparison: Comparison) -> tuple[str, str]:
    if check.current_hash is None:
        shortfall = f" It misses its goal. {fit.missed_goal}" if fit.missed_goal else ""
        return "first model", f"There is no current model to compare it with.{shortfall}"
    if check.current_hash == model_hash:
        return "unchanged", "The challenger is the current model."
    if check.failures:
        return "fails the check", " ".join(check.failures)
    if fit.missed_goal:
        return "misses its goal", fit.missed_goal
    return comparison.verdict, comparison.reason


if __name__ == "__main__":
    run_step(page)
