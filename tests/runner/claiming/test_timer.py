import threading

from porch_django.runner.claiming.timer import Timer


def test_a_firing_from_an_older_generation_is_ignored():
    rings = []
    timer = Timer(lambda: rings.append(1))
    timer.arm(600_000, now=0)
    old = timer.generation
    timer.arm(900_000, now=0)
    timer.fire(old)
    assert rings == []
    timer.fire(timer.generation)
    assert rings == [1]


def test_the_same_time_is_armed_again_only_after_it_has_rung():
    rung = threading.Semaphore(0)
    timer = Timer(rung.release)
    timer.arm(600_000, now=0)
    timer.arm(600_000, now=5)
    assert timer.generation == 1
    timer.cancel()
    for _ in range(2):
        timer.arm(1, now=0)
        assert rung.acquire(timeout=20)
