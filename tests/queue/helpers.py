from django.db import OperationalError, connection

from porch_django.db import dialects
from porch_django.queue.attempts import Attempt
from porch_django.queue.lifecycle.claim import Capacity, Dispatcher
from porch_django.runner.execution import contexts
from porch_django.runner.execution.executor import Executor


def claim(count=1, runner_id=1):
    """Claim as a runner would, and run nothing."""
    db, dispatcher, claims = dialects.current(), Dispatcher(runner_id), []
    dispatcher.poll(db)
    while dispatcher.has_lanes and len(claims) < count:
        room = count - len(claims)
        claims += dispatcher.claim(db, Capacity(room, room))
    return claims


def execute(held):
    return contexts.new_base().run(Executor(Attempt(held)).run)


def database_is_down():
    def refuse(*args):
        raise OperationalError("down")

    return connection.execute_wrapper(refuse)
