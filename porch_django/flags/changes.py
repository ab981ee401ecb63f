"""Writing a flag's row, and what follows from any change, however it was made."""

from typing import Any

from django.db import transaction
from django.dispatch import receiver

from porch_django.flags import history
from porch_django.flags.snapshot import drafts, store
from porch_django.models.flag import Flag, flag_alias, flag_transaction, flags_written, upsert
from porch_django.signals import flag_changed
from porch_django.values.flag_revision import Changes


def write(name: str, columns: dict[str, Any], by: object) -> Flag:
    """Change only these columns, making the row if need be."""
    alias = flag_alias()
    with history.credited_to(by), flag_transaction(alias):
        flag = upsert(alias, name, columns)
        transaction.on_commit(store.warm, using=alias)
    return flag


@receiver(flags_written)
def _follow(*, changes: Changes, raw: bool, **kwargs: object) -> None:
    alias = flag_alias()
    # Even a write that changes nothing: the map may be behind a change made by plain SQL.
    drafts.add(alias, changes, store.publish)
    changed = {name: states for name, states in changes.items() if states[0] != states[1]}
    if raw:
        # A fixture may bring its own history, but not the state that it overwrote. That line
        # waits for the commit, so that it comes last and takes no id that the fixture has.
        overwritten = {name: states for name, states in changed.items() if states[0]}
        transaction.on_commit(lambda: history.record(overwritten), using=alias)
    else:
        history.record(changed)

    def announce() -> None:
        for name, revisions in changed.items():
            before, after = (revision and revision.state for revision in revisions)
            if before != after:
                flag_changed.send_robust(Flag, name=name, before=before, after=after)

    transaction.on_commit(announce, using=alias)
