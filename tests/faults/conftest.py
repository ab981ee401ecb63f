from contextlib import ExitStack

import pytest

from tests.faults.proxy import Proxy
from tests.faults.site import Site
from tests.processes import Children, database_url


@pytest.fixture
def site(transactional_db, tmp_path, run_dir):
    with Children(tmp_path, {"DATABASE_URL": database_url()}) as children:
        yield Site(children, tmp_path, run_dir)


@pytest.fixture
def new_proxy(site):
    """Proxies close before the tables are flushed, which a stalled transaction would block."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Proxy(database_url()))
