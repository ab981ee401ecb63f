"""What a poke can say. Without a hint it only says to look at the table."""

from typing import NamedTuple

_TAKEN = "!"
_IDS_PER_POKE = 20  # As many as fit a datagram.


class NewJob(NamedTuple):
    """This job is due, and is the poke's only news."""

    queue: str
    kind: str
    priority: int
    id: int


class Taken(NamedTuple):
    """A runner has claimed these new jobs, so no other need try."""

    ids: list[int]


def new_job(queue: str, kind: str, priority: int, job_id: int) -> str:
    return f"{queue} {kind} {priority:d} {job_id:d}"


def taken(ids: list[int]) -> str:
    return " ".join([_TAKEN, *map(str, ids[:_IDS_PER_POKE])])


def read(hint: str) -> NewJob | Taken | None:
    try:
        match hint.split(" "):
            case [mark, *ids] if mark == _TAKEN:
                return Taken(list(map(int, ids)))
            case [queue, kind, priority, job_id] if len(priority) < 12 and len(job_id) < 19:
                return NewJob(queue, kind, int(priority), int(job_id))
    except ValueError:
        pass
    return None
