"""Is this flag on?"""

from contextlib import suppress
from time import monotonic

from asgiref.sync import sync_to_async
from django.core.exceptions import SynchronousOnlyOperation

from porch_django.flags.registry import answer_without_row, defaults, overrides
from porch_django.flags.rules import Rule, Verdict, judge
from porch_django.flags.snapshot import drafts, store
from porch_django.flags.snapshot.drafts import pending
from porch_django.support import tenants
from porch_django.support.threads import in_thread
from porch_django.values.flag_actor import actor_types, check_actor
from porch_django.values.flag_state import FlagState, clean_name, clean_switch


def is_on(name: str, actor: object = None, *, default: bool | None = None) -> bool:
    """Whether the flag is on for `actor`. With no row: `default`, the declared default, False."""
    if default is not None or (actor is not None and type(actor) not in actor_types):
        _check_arguments(actor, default)
    # A warm read is spelled out here, because each call would add a third to its cost.
    known = store.snapshot
    if (
        known.word[0] == known.seen
        and monotonic() < known.expires
        and not (overrides or (pending and name in pending and drafts.own(name)))
    ):
        rule = known.rules.get(name)
        if rule is None:
            if name in defaults or clean_name(name) == name:
                return answer_without_row(name, default)
        elif rule.fixed is not None:
            return rule.fixed
        else:
            try:
                return rule.judge(actor).on
            except SynchronousOnlyOperation:
                pass
    return decide(name, actor, default).on


async def ais_on(name: str, actor: object = None, *, default: bool | None = None) -> bool:
    """`is_on` that never blocks the event loop."""
    return (await adecide(name, actor, default)).on


def _check_arguments(actor: object, default: object) -> None:
    """Whatever the flag's state, so that a mistake shows at once and not when a rollout starts."""
    if default is not None:
        clean_switch(default, "default")
    if actor is not None and type(actor) not in actor_types:
        check_actor(actor)


def decide(name: str, actor: object, default: bool | None) -> Verdict:
    _check_arguments(actor, default)
    name = clean_name(name)
    local, rule = _local_rule(name)
    if not local:
        rule = store.rules().get(name)
    try:
        return judge(name, rule, actor, default)
    except SynchronousOnlyOperation:
        # A lazy `request.user`, or a segment, needs the database from inside an event loop.
        return in_thread(tenants.carry(lambda: judge(name, rule, actor, default))).result()


async def adecide(name: str, actor: object, default: bool | None) -> Verdict:
    _check_arguments(actor, default)
    name = clean_name(name)
    local, rule = _local_rule(name)
    if not local:
        known = store.snapshot
        if not known.is_fresh():
            return await sync_to_async(decide)(name, actor, default)
        rule = known.rules.get(name)
    # Segments are the app's own code, which may block.
    if rule is None or rule.fixed is not None or not rule.segments:
        with suppress(SynchronousOnlyOperation):
            return judge(name, rule, actor, default)
    return await sync_to_async(judge)(name, rule, actor, default)


def _local_rule(name: str) -> tuple[bool, Rule | None]:
    """Whether an override or the caller's own transaction settles this flag, and how."""
    for values in overrides[::-1]:
        if name in values:
            return True, Rule(name, FlagState(values[name]))
    if name in pending and (draft := drafts.own(name)):
        return True, draft.rules[name]
    return False, None
