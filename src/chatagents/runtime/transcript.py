"""Turns steps into the lines that a model reads, and makes them fit its window."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from chatagents.domain.files import StoredFile
from chatagents.domain.steps import (
    Call,
    Context,
    Decision,
    Delegated,
    Enclosure,
    Input,
    Intent,
    PastRun,
    Reply,
    Result,
    Status,
    Step,
)
from chatagents.domain.text import shorten
from chatagents.runtime.arguments import parsed
from chatagents.runtime.models.interface import Heard, Line, Spoken

PAST_RESULT = 1500
SHORTEST_RESULT = 200
TOKENS_AN_IMAGE = 1600

_UNFINISHED: dict[Status, str] = {
    "waiting": "(This request is waiting for a person's decision. It resumes by itself: do not start it again.)",
    "declined": "(This request ended because it was not approved or answered.)",
    "stopped": "(This request was stopped.)",
}


@dataclass(frozen=True)
class Allowance:
    """The most characters of each kind of text, and the contents of the files that may be shown."""

    result: int = PAST_RESULT
    context: int = 4 * PAST_RESULT
    document: int = sys.maxsize
    files: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Fit:
    lines: list[Line]
    skimmed: bool
    """A document of this request had to be shortened."""


def tokens_in(text: str) -> int:
    """A high estimate: three bytes a token holds for code and for scripts other than Latin."""
    return (len(text) if text.isascii() else len(text.encode())) // 3 + 5


def size(lines: Iterable[Line]) -> int:
    total = 0
    for line in lines:
        total += tokens_in(line.text)
        if isinstance(line, Heard):
            total += TOKENS_AN_IMAGE * len(line.images)
            continue
        total += sum(map(tokens_in, line.results)) + sum(tokens_in(call.arguments) + 15 for call in line.calls)
        total += tokens_in(line.echo.get("reasoning_content", ""))
    return total


def lines_of(steps: Sequence[Step], allowance: Allowance) -> list[Line]:
    results: dict[str, str] = {}
    context: list[str] = []
    enclosed: list[StoredFile] = []
    lines: list[Line] = []
    for step in reversed(steps):  # Backwards, so that each call's latest news is known when it is reached.
        match step:
            case Result():
                results.setdefault(step.call, shorten(step.text, allowance.result))
            case Intent():
                results.setdefault(step.call, "It was started, and whether it went through is unknown.")
            case Delegated():
                results.setdefault(step.call, "It began and did not finish, so part of the task may have been done.")
            case Decision(verdict="rejected" | "expired"):
                results.setdefault(step.call, f"Not done: {step.verdict}.")
            case Context():
                context = [shorten(step.text, allowance.context)] if step.text else []
            case Enclosure():
                enclosed[:0] = step.files
            case Input():
                lines.append(_heard([*context, step.text], enclosed, allowance))
            case Reply() if step.calls or step.text:
                if enclosed:  # They came with the answer to a question.
                    lines.append(_heard([], enclosed, allowance))
                    enclosed = []
                found = tuple(results.get(call.id, "Not done.") for call in step.calls)
                lines.append(Spoken(step.text, tuple(map(_sendable, step.calls)), found, step.model, step.echo))
    return lines[::-1]


def _heard(words: list[str], enclosed: Sequence[StoredFile], allowance: Allowance) -> Heard:
    images = []
    for file in enclosed:
        if (content := allowance.files.get(file.id)) is None:
            words.append(f"(Attached: {file.name}, which is not shown here.)")
        elif file.is_image:
            images.append(content)
        else:
            text = shorten(content, allowance.document).replace("</file>", "</ file>")
            words.append(f'<file name="{file.name}">\n{text}\n</file>')
    return Heard("\n\n".join(words) or "(An image.)", tuple(images))


def _sendable(call: Call) -> Call:
    # Some servers refuse a whole history for one call whose arguments are not JSON.
    return call if parsed(call.arguments) is not None else replace(call, arguments="{}")


def past_lines(run: PastRun, allowance: Allowance | None = None) -> list[Line]:
    lines = lines_of(run.steps, allowance or _WITHOUT_FILES)
    if run.status != "answered":
        lines.append(Spoken(_UNFINISHED.get(run.status, "(This request was not completed.)")))
    return lines


_WITHOUT_FILES = Allowance()


def _shrinking(room: int) -> Iterator[int]:
    longest = 3 * room  # In characters.
    while longest > SHORTEST_RESULT:
        yield longest
        longest = longest * 4 // 5
    yield SHORTEST_RESULT


def fitted(past: Sequence[PastRun], steps: Sequence[Step], room: int, files: Mapping[int, str]) -> Fit | None:
    """The run's own lines, after as many recent turns as fit. None if the request alone is too long."""
    for longest in _shrinking(room):
        share = max(longest // 3, SHORTEST_RESULT)  # One large result must leave room for the history.
        if (used := size(lines := lines_of(steps, Allowance(share, share, longest, files)))) <= room:
            break
    else:
        return None
    own = (file for step in steps if isinstance(step, Enclosure) for file in step.files if not file.is_image)
    skimmed = any(len(files.get(file.id, "")) > longest for file in own)
    turns = [lines]
    for run in reversed(past):
        has_files = files and any(isinstance(step, Enclosure) for step in run.steps)
        allowances = (Allowance(document=most, files=files) for most in _shrinking(room - used)) if has_files else ()
        versions = (past_lines(run, allowance) for allowance in (*allowances, None))
        if (turn := next((version for version in versions if used + size(version) <= room), None)) is None:
            break
        used += size(turn)
        turns.append(turn)
    return Fit([line for turn in reversed(turns) for line in turn], skimmed)
