"""The worker process. A file that hangs, crashes or swells here harms no chat."""

import os
import signal
import sys

import msgspec

from chatagents.domain.files import UnreadableError
from chatagents.media import documents
from chatagents.media.protocol import Job, ModelUnavailableError, Report

MOST_MEMORY = 2 * 2**30


def _read(job: Job, data: bytes) -> bytes:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    try:
        if job.kind == "image":
            return documents.jpeg_of(data)
        return documents.text_of(job.name, data, job.page).encode(errors="replace")
    except UnreadableError:
        raise
    except Exception:  # Each library has errors of its own, and they all mean this.
        raise UnreadableError("it is damaged. Save it again and resend it") from None


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It ends when the service closes its input.
    if hasattr(os, "nice"):
        os.nice(10)  # People who are typing come first.
    with open(os.dup(1), "wb") as reports:
        os.dup2(2, 1)  # Whatever a library prints must not land among the reports.

        def report(what: Report, data: bytes = b"") -> None:
            reports.write(msgspec.json.encode(what) + b"\n" + data)
            reports.flush()

        while line := sys.stdin.buffer.readline():
            job = msgspec.json.decode(line, type=Job)
            data = sys.stdin.buffer.read(job.size)
            try:
                if job.kind == "speech":
                    from chatagents.media.speech import listen

                    result = listen(job, data, lambda megabytes: report(Report("downloading", str(megabytes))))
                else:
                    result = _read(job, data)
                report(Report("done", size=len(result)), result)
            except UnreadableError as error:
                report(Report("unreadable", str(error)))
            except ModelUnavailableError as error:
                report(Report("no_model", str(error)[:500]))


if __name__ == "__main__":
    main()
