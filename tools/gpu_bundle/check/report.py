"""Judges each part by its jobs, and writes the report."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tools.gpu_bundle.check import sanitizer
from tools.gpu_bundle.check.jobs import Job
from tools.gpu_bundle.check.parts import PARTS, Part
from tools.gpu_bundle.check.results import KIND, PROFILE, Figures, Result

_SHOWN_PROBLEMS = 12
_LOG_BYTES_FOR_EACH_JOB = 200_000
_UNDER_A_SANITIZER = Part("As many cases as the time allows", "", "sanitizers", is_check=False)


@dataclass
class Outcome:
    """Of a part, or of a sanitizer's tool."""

    title: str
    jobs: list[Job] = field(default_factory=list)
    obstacle: str = ""  # Why it was not run.

    @property
    def part(self) -> Part:
        return PARTS.get(self.title, _UNDER_A_SANITIZER)

    def results(self, *states: str) -> list[Result]:
        found = [result for job in self.jobs for result in job.results if result.state in states]
        return sorted(found, key=lambda result: result.name)

    def problems(self) -> list[str]:
        """One for each group of cases."""
        failed = self.results("failed", "crashed")
        counts, firsts = Counter(r.group for r in failed), {r.group: r for r in reversed(failed)}
        problems = [job.problem for job in self.jobs if job.problem]
        if self.part is _UNDER_A_SANITIZER:
            problems += [line for job in self.jobs for line in sanitizer.findings(job.log())]
        for group, count in counts.most_common():
            more = f" (and {count - 1} more)" if count > 1 else ""
            problems.append(f"{firsts[group].name}{more}: {firsts[group].message}")
        return problems

    def verdict(self) -> str:
        """In capitals if it fails the run."""
        if self.obstacle:
            return f"not run: {self.obstacle}"
        if self.problems():
            return "unavailable" if self.part.is_optional else "FAILED"
        if not all(job.has_finished for job in self.jobs):
            if self.part.is_check:
                return "UNFINISHED"
            return "cut short" if self.results("passed") else "not run: no case ended in time"
        return "passed" if self.results("passed") else "not run: it has no such case"

    def has_failed(self) -> bool:
        return self.verdict().isupper()


def _cell(value: float | str) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return " ".join(str(value).split()).replace("|", "\\|")


def table(rows: Sequence[Figures]) -> str:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[_cell(row.get(column, "")) for column in columns] for row in rows]
    lines = [columns, ["---"] * len(columns), *cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _with_means(rows: list[Figures]) -> list[Figures]:
    """Of each speed-up that every row has."""
    keys = [key for key in rows[0] if key.startswith("x ") and all(key in row for row in rows)]
    means = {key: statistics.geometric_mean(float(row[key]) for row in rows) for key in keys}
    return [*rows, {"": f"geometric mean of {len(rows)}", **means}] if means else rows


def _details(outcome: Outcome) -> Iterator[str]:
    problems = outcome.problems()
    notes = [_cell(problem)[:300] for problem in problems[:_SHOWN_PROBLEMS]]
    if len(problems) > _SHOWN_PROBLEMS:
        notes.append(f"{len(problems) - _SHOWN_PROBLEMS} more are in log.txt")
    notes += [f"{r.name} was not run: {r.message}" for r in outcome.results("unavailable")]
    passed = outcome.results("passed") if outcome.title in PARTS else []
    kinds = Counter(result.figures[KIND] for result in passed if KIND in result.figures)
    notes += [f"{count} {kind}" for kind, count in kinds.most_common()]
    if notes:
        yield "\n".join(f"- {note}" for note in notes)
    rows: list[Figures] = [
        {"": result.name, **cells}
        for result in passed
        if (cells := {k: v for k, v in result.figures.items() if k not in (KIND, PROFILE)})
    ]
    if rows:
        yield table(_with_means(rows))


def _summary(outcome: Outcome) -> Figures:
    total = sum(job.results[0].total for job in outcome.jobs if job.results)
    return {
        "part": outcome.title,
        "result": outcome.verdict(),
        "cases that passed": f"{len(outcome.results('passed'))} of {total}",
        "seconds": round(max((job.seconds for job in outcome.jobs), default=0)),
    }


def _logs(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for job in (job for outcome in outcomes for job in outcome.jobs):
        lines = job.log().splitlines()
        # A case's name is worth keeping only if something follows it.
        pairs = zip(lines, [*lines[1:], ""], strict=False)
        text = "\n".join(line for line, after in pairs if not line[:3] == after[:3] == "-- ")
        if len(text) > _LOG_BYTES_FOR_EACH_JOB:
            half = _LOG_BYTES_FOR_EACH_JOB // 2
            text = f"{text[:half]}\n[...]\n{text[-half:]}"
        failed = [f"{r.state}: {r.name}" for r in job.results if r.state in ("failed", "crashed")]
        yield "\n".join([f"==== {job.stem.name}", *failed[:2000], text, ""])


def write(folder: Path, heading: str, outcomes: Sequence[Outcome]) -> str:
    """Returns the report."""
    sections = [f"# {heading}"]
    profiles = []
    for outcome in outcomes:
        if not outcome.obstacle and (details := list(_details(outcome))):
            sections += [f"## {outcome.title}", f"{outcome.part.summary}.", *details]
        for result in outcome.results("passed"):
            if PROFILE in result.figures:
                profiles += [f"## {result.name}", str(result.figures[PROFILE])]
    sections += ["## Summary", table([_summary(outcome) for outcome in outcomes])]
    report = "\n\n".join(sections) + "\n"
    (folder / "report.md").write_text(report, "utf-8")
    (folder / "profiles.md").write_text("\n\n".join(["# Profiles", *profiles]) + "\n", "utf-8")
    (folder / "log.txt").write_text("\n".join(_logs(outcomes)), "utf-8")
    return report
