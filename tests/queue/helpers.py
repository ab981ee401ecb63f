from porch_django.queue import dialects
from porch_django.queue.dispatch import Dispatcher, Room


def claim(count=1, runner_id=1):
    """Claim as a runner would, and run nothing."""
    db, dispatcher, claims = dialects.current(), Dispatcher(runner_id), []
    dispatcher.look(db)
    while dispatcher.has_lanes and len(claims) < count:
        room = count - len(claims)
        claims += dispatcher.claim(db, Room(room, room))
    return claims
