from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from porch_django.wake.throttle import BURST, FOLLOW_UP_SECONDS, QUIET_SECONDS, Throttle


def sent(times):
    throttle = Throttle()
    return [throttle.admit(at, "hint") for at in times]


def test_occasional_pokes_and_a_short_burst_all_go_out():
    assert set(sent(n * QUIET_SECONDS * 1.01 for n in range(1000))) == {"hint"}
    assert None not in sent(100 + n * 1e-6 for n in range(BURST))


def test_a_stream_is_thinned_to_fifty_a_second():
    assert 500 <= 10_000 - sent(n / 1000 for n in range(10_000)).count(None) <= 500 + BURST


@given(st.lists(st.sampled_from([0, 0.0001, 0.001, 0.005, 0.019, 0.05]), min_size=30, max_size=99))
def test_a_poke_is_dropped_only_while_a_follow_up_is_still_to_come(gaps):
    times, follow_up_at = list(accumulate(gaps, initial=100)), 0
    for at, hint in zip(times, sent(times), strict=True):
        if hint == "":
            follow_up_at = at + FOLLOW_UP_SECONDS
        assert hint is not None or at < follow_up_at
