"""Finding the lanes of the queues that a runner serves, without reading through the others."""

from porch_django.db.base import Dialect, Survey

_PAGE = 8


def survey(db: Dialect, queues: frozenset[str] | None) -> Survey:
    """`queues` are in lower case, and stand for every spelling. None is every queue."""
    if queues is None:
        return db.survey()
    page = first = db.survey((min(map(str.upper, queues)), ""), size := _PAGE)
    heads = list(first.heads)
    while after := page.last:
        if after[0].lower() in queues:
            size *= _PAGE
        elif later := [name for queue in queues if (name := _spelling_after(queue, after[0]))]:
            after, size = (min(later), ""), _PAGE
        else:
            break
        heads += (page := db.survey(after, size)).heads
    return first._replace(heads=[head for head in heads if head[0].lower() in queues])


def _spelling_after(name: str, bound: str) -> str | None:
    """The first way to write `name`, in upper and lower case, that sorts after `bound`."""
    if not bound:
        return name.upper() or None
    for letter in sorted({name[:1].upper(), name[:1]}):
        if letter > bound[0]:
            return letter + name[1:].upper()
        if letter == bound[0] and (rest := _spelling_after(name[1:], bound[1:])):
            return letter + rest
    return None
