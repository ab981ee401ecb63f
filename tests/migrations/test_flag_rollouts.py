"""Rows that were stored under migration 0001 give each actor the answer that they gave."""

import json

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import connection

from porch_django import flags
from porch_django.models import Flag, FlagChange
from tests.flags.conftest import clean_registry, no_timed_refresh  # noqa: F401
from tests.flags.helpers import LIST

pytestmark = pytest.mark.django_db(transaction=True)

ACTORS = {"none": None, "7": 7, "user": User(pk=7), "group": Group(pk=7), "8": 8}
ALL, SEVENS = set(ACTORS), {"7", "user", "group"}
# (percent, actors, segments), and whom the release that ended at migration 0001 gave the flag.
STORED = [
    ((None, None, None), ALL),
    ((None, "[]", None), ALL),
    ((None, None, "[]"), ALL),
    ((None, "[]", "[]"), ALL),
    ((None, "null", "null"), ALL),
    ((None, '""', '" ,"'), ALL),
    ((0, "[]", None), set()),
    ((100, '["7"]', None), ALL),
    ((None, '["7"]', "[]"), SEVENS),
    ((None, "[7]", None), SEVENS),
    ((None, "7", None), SEVENS),
    ((None, '"7, 8"', None), SEVENS | {"8"}),
    ((None, "[]", '"Eight"'), {"8"}),
    ((None, "{}", None), set()),
    ((None, "false", None), set()),
    ((None, '[""]', None), set()),
    ((None, '["auth.user:7"]', None), set()),
    ((None, '[{"model": "auth.user", "id": "7"}, 8]', None), {"8"}),
    ((None, '{"model": "auth.user", "id": "7"}', None), set()),
]


def audience(name):
    return {kind for kind, actor in ACTORS.items() if flags.is_on(name, actor)}


def migrate(*target):
    call_command("migrate", "porch", *target, verbosity=0)


@pytest.fixture
def at_0001():
    migrate("0001")
    yield
    migrate()


def test_rows_and_history_keep_their_answers(at_0001, admin_client):
    flags.segment("eight")(lambda actor: actor == 8)
    on, after = map(connection.ops.quote_name, ["on", "after"])
    line = {"on": 1, "percent": None, "actors": None, "segments": None}
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO wf_flags (name, {on}, percent, actors, segments) "
            "VALUES (%s, 1, %s, %s, %s)",
            [(f"f{n}", *columns) for n, (columns, _) in enumerate(STORED)],
        )
        cursor.executemany(
            f"INSERT INTO wf_flag_changes (name, {after}) VALUES ('f1', %s)",
            [[json.dumps(line | {"actors": ["7"]})], [json.dumps(line)]],
        )
    migrate()
    assert [audience(f"f{n}") for n in range(len(STORED))] == [who for _, who in STORED]
    for change, who in zip(FlagChange.objects.order_by("pk"), [SEVENS, ALL], strict=True):
        admin_client.post(f"{LIST}restore/", {"change": change.pk, "side": "after"})
        assert audience("f1") == who


def test_what_is_set_between_a_deploy_and_its_migration_keeps_its_meaning(at_0001):
    flags.set("emptied", True, segments=[])
    flags.set("groups", True, actors=[Group(pk=7)])
    migrate()
    assert (audience("emptied"), audience("groups")) == (set(), {"group"})


def test_migrating_back_leaves_an_emptied_rollout_closed(request):
    flags.set("emptied", True, actors=[])
    flags.set("users", True, actors=[User(pk=7)])
    request.getfixturevalue("at_0001")
    rows = {name: rest for name, *rest in Flag.objects.values_list("name", "percent", "actors")}
    assert rows == {"emptied": [0, []], "users": [None, ["7"]]}
