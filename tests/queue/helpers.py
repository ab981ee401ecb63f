from porch_django.db import dialects
from porch_django.queue.lifecycle.claim import Capacity, Dispatcher


def claim(count=1, runner_id=1):
    """Claim as a runner would, and run nothing."""
    db, dispatcher, claims = dialects.current(), Dispatcher(runner_id), []
    dispatcher.poll(db)
    while dispatcher.has_lanes and len(claims) < count:
        room = count - len(claims)
        claims += dispatcher.claim(db, Capacity(room, room))
    return claims
