import pytest


def banners(shop, workers):
    responses = shop.ask_every_worker(workers)
    return {("X-Store-Banner" in r.headers, 'class="banner"' in r.text) for r in responses}


def flip(shop, on):
    assert shop.request("/flags/banner", {"on": on}).status == 200


@pytest.mark.posix
def test_a_flip_shows_in_every_workers_next_response_and_after_a_restart(shop):
    web = shop.gunicorn("--preload")
    assert banners(shop, 2) == {(False, False)}
    for on in (True, False, True):
        flip(shop, on)
        assert banners(shop, 2) == {(on, on)}
    web.close()
    shop.gunicorn("--preload")
    assert banners(shop, 2) == {(True, True)}


@pytest.mark.slow
@pytest.mark.parametrize("args", [(), ("--preload",)], ids=["plain", "preload"])
def test_four_workers_follow_every_flip(shop, args):
    shop.gunicorn(*args, workers=4)
    assert banners(shop, 4) == {(False, False)}
    for on in (True, False) * 25:
        flip(shop, on)
        assert banners(shop, 4) == {(on, on)}
