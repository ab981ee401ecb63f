"""Run by `test_import_waffle`, against the real django-waffle."""

import random
import re
from io import StringIO
from unittest import mock

import waffle
from django.contrib.auth.models import AnonymousUser, Group, User
from django.core.cache import cache
from django.core.management import call_command
from django.test import RequestFactory, TestCase
from waffle.models import Flag as WaffleFlag
from waffle.models import Sample, Switch

from porch_django import flags
from porch_django.flags import history, registry
from porch_django.models import Flag

AWKWARD = ["x", "X", "x.flag", "new thing", "new-thing", "new/thing", "日本", "é" * 100, "Y" * 100]


def run(*args):
    call_command("porch", "import-waffle", *args, stdout=(out := StringIO()))
    return out.getvalue()


def request_of(user):
    request = RequestFactory().get("/")
    request.user = user
    return request


def stored():
    return list(Flag.objects.order_by("pk").values()), history.entries().count()


class Moving(TestCase):
    def setUp(self):
        cache.clear()
        self.enterContext(mock.patch.dict(registry.segments))

    def test_both_give_the_same_answers(self):
        pick = random.Random(1)

        def maybe():
            return pick.random() < 0.3

        groups = [Group.objects.create(name=f'"{n}"\n') for n in range(3)]
        users = [
            User.objects.create(username=f"u{n}", is_staff=maybe(), is_superuser=maybe())
            for n in range(12)
        ]
        for user in users:
            user.groups.set(group for group in groups if maybe())
        for name in [*AWKWARD, *(f"f{n}" for n in range(60))]:
            flag = WaffleFlag.objects.create(
                name=name,
                everyone=pick.choice([None, None, None, True, False]),
                percent=pick.choice([None, 0]),
                superusers=maybe(),
                staff=maybe(),
                authenticated=maybe() and maybe(),
            )
            flag.users.set(user for user in users if maybe() and maybe())
            flag.groups.set(group for group in groups if maybe() and maybe())
        for name in [*AWKWARD[::2], "on", "off"]:
            Switch.objects.create(name=name, active=name == "on" or (name != "off" and maybe()))
        flags.segment("staff")(bool)  # The project's own, which means something else.

        planned = run("--dry-run")
        assert stored() == ([], 0)
        report = run()
        assert planned == report.replace("Copied", "Would copy")
        moved = re.findall(r"^(flag|switch) '(.*)' -> (\S+):", report, re.MULTILINE)
        assert len(moved) == Flag.objects.count() == 76
        assert not Flag.objects.filter(name="x").exists()

        def answers():
            for kind, source, name in moved:
                for request in map(request_of, [AnonymousUser(), *users]):
                    if kind == "flag":
                        yield waffle.flag_is_active(request, source), flags.is_on(name, request)
                    else:
                        yield waffle.switch_is_active(source), flags.is_on(name)

        with self.assertLogs("porch_django", "ERROR"):
            assert set(answers()) == {(True, True), (False, False), (True, False)}
        exec(report.partition("flags.py:")[2], {"__name__": "pasted"})
        assert set(answers()) == {(True, True), (False, False)}

        before, again = stored(), run()
        assert stored() == before and "Copied 0 of 76" in again and "@flags" not in again

    def test_what_is_not_copied_exactly_is_listed(self):
        WaffleFlag.objects.create(name="a b", percent=12.5, languages="de", testing=True, note="N")
        Switch.objects.create(name="mine", active=True)
        Sample.objects.create(name="logs", percent=5)
        flags.set("mine", False)
        with self.settings(WAFFLE_FLAG_DEFAULT=True):
            report = run()
        for words in ["renamed", "12.5%", "(de)", "Testing", "sample 'logs'", "FLAG_DEFAULT"]:
            assert words in report, words
        assert "mine: skipped. It is off here" in report and not flags.is_on("mine")
        assert Flag.objects.values_list("percent", "description").get(name="a-b") == (12.5, "N")

    def test_a_model_with_rules_of_its_own_is_copied_switched_off(self):
        class Strict(WaffleFlag):
            class Meta:
                proxy = True
                app_label = "waffle"

            def is_active(self, request, read_only=False):
                return False

        Strict.objects.create(name="banner", everyone=True)
        with self.settings(WAFFLE_FLAG_MODEL="waffle.Strict"):
            assert "Strict has rules of its own" in run()
        assert not flags.is_on("banner", default=True)
