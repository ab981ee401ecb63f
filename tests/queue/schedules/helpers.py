from contextlib import contextmanager
from contextvars import ContextVar

_account = ContextVar("account", default=None)
ACCOUNTS = [f"{__name__}.Account"]


class Account:
    def enqueue(self, kind, meta):
        meta.update(scope=_account.get(), trace_of_test="a request")


@contextmanager
def as_account(name):
    token = _account.set(name)
    try:
        yield
    finally:
        _account.reset(token)
