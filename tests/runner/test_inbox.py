import math
from types import SimpleNamespace

import pytest

from porch_django.runner import inbox as module
from porch_django.wake.throttle import FOLLOW_UP_SECONDS


@pytest.mark.parametrize(
    ("tips", "kept"),
    [(["a"], "a"), (["a", "a"], "a"), (["a", "b"], ""), (["", "a"], ""), (["a", "b", "b"], "")],
)
def test_a_tip_counts_only_while_it_is_the_only_news(tips, kept):
    inbox = module.Inbox()
    for tip in tips:
        inbox.hear(tip)
    assert (inbox.take_tip(), inbox.take_tip(), bool(inbox)) == (kept, "", True)


def test_a_poke_with_no_tip_is_owed_a_look_now_and_one_more_later(monkeypatch):
    now = 100
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now))
    inbox = module.Inbox()
    inbox.hear("")
    inbox.begin_look()
    assert (bool(inbox), inbox.follow_up_at()) == (False, 100 + FOLLOW_UP_SECONDS)
    now = 101
    assert inbox
    inbox.begin_look()
    assert (bool(inbox), inbox.follow_up_at()) == (False, math.inf)
