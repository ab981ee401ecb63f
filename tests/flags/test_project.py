"""Flags in a real server, for a project that keeps none of Django's defaults."""

import json
import sys
import uuid
from http.cookiejar import CookieJar
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from porch_django import flags
from porch_django.flags import history
from porch_django.models import Flag
from tests.browser import chromium
from tests.faults.proxy import Proxy
from tests.faults.site import only_on
from tests.processes import Children, database_url, free_port
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

SETTINGS = "tests.flags.project.settings"
APPLICATION = "django.core.wsgi:get_wsgi_application()"
LIST = "admin/porch/flag/"
ROUTES = ["plain", "async", "blocking", "template", "atomic"]
ADA = uuid.UUID("abcdef01-2345-4678-9abc-def012345678")
SEED = f"""
from django.core.management import call_command
from tests.flags.project.models import Member
call_command("migrate", run_syncdb=True, verbosity=0)
ada = Member(key="{ADA}", email="ada@example.com", is_staff=True, is_superuser=True)
ada.set_password("secret")
ada.save()
"""


class Project:
    def __init__(self, children, run_dir):
        self.children = children
        self.run_dir = run_dir
        self.cookies = CookieJar()
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(self.cookies))

    def env(self, refresh=None, **env):
        porch = {"RUN_DIR": str(self.run_dir), "FLAG_REFRESH": refresh}
        return {"DJANGO_SETTINGS_MODULE": SETTINGS, "PROJECT_PORCH": json.dumps(porch), **env}

    def manage(self, *args, **env):
        child = self.children.manage(*args, settings=SETTINGS, env=self.env(**env))
        return child.wait(), child.log

    def serve(self, **env):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}/"
        args = ["-m", "gunicorn", "--no-control-socket", "-b", address, APPLICATION]
        server = self.children.start(sys.executable, *args, env=self.env(**env))
        server.wait_for_log("Booting worker")
        return server

    def log_in(self):
        assert self.manage("shell", "-c", SEED)[0] == 0
        self.get("admin/login/")
        self.post("admin/login/", username="ada@example.com", password="secret", next="/admin/")

    def get(self, path, body=None):
        with self._opener.open(self.url + path, body, timeout=25) as response:
            return response.read().decode()

    def post(self, path, **data):
        token = next(cookie.value for cookie in self.cookies if cookie.name == "csrftoken")
        return self.get(path, urlencode({**data, "csrfmiddlewaretoken": token}).encode())

    def answers(self, routes=ROUTES):
        return {self.get(route) for route in routes}


@pytest.fixture
def project(transactional_db, tmp_path, run_dir):
    env = {"DATABASE_URL": database_url(), "PROJECT_FOLDER": tmp_path}
    with Children(tmp_path, env) as children:
        yield Project(children, run_dir)


def test_the_command_knows_each_apps_flags_and_reaches_a_running_server(project):
    project.serve()
    assert project.answers() == {"False"}
    assert "search  on by default" in project.manage("porch", "flag")[1]
    assert project.manage("porch", "flag", " Banner", "ON")[0] == 0
    assert project.answers() == {"True"}


def test_the_command_says_in_one_line_that_tables_are_missing(project, tmp_path):
    empty = f"sqlite:///{tmp_path}/empty"
    status, log = project.manage("porch", "flag", "banner", "on", DATABASE_URL=empty)
    assert status == 1 and "migrate --database flags" in log and "Traceback" not in log


def test_a_check_at_import_does_not_block_the_first_migrate(project, tmp_path):
    empty = f"sqlite:///{tmp_path}/empty"
    status, log = project.manage("migrate", "--database=flags", DATABASE_URL=empty, PROJECT_API=1)
    assert status == 0 and "Flags give their defaults" in log


def test_users_with_uuids_and_flags_in_a_second_database(project):
    project.serve()
    project.log_in()
    token = uuid.uuid4().hex  # Some other kind of actor.
    project.post(f"{LIST}add/", name="banner", on="on", actors=f"{ADA.hex.upper()}\n{token}")
    assert Flag.objects.get().actors == [str(ADA), token]
    assert history.entries().get().changed_by == "ada@example.com"
    assert project.answers() == {"True"}
    for typed in (ADA, ADA.hex, str(ADA).upper(), "ADA@example.com"):
        page = project.get(f"{LIST}detail/?name=banner&actor={typed}")
        assert "They are listed" in page and f"user with id {ADA}" in page

    flags.set("banner", True, actors=None, segments=["staff"])
    assert project.answers() == {"True"}
    project.post(f"{LIST}switch/", name="banner", on=0)
    assert project.answers() == {"False"}
    project.post(f"{LIST}restore/", change=history.entries()[0].pk, side="before")
    assert project.answers() == {"True"}
    project.post(f"{LIST}{Flag.objects.get().pk}/delete/", post="yes")
    assert project.answers() == {"False"}


@only_on("postgresql", "mysql")
@pytest.mark.parametrize(("fault", "max_age"), [("go_down", 0), ("go_down", 600), ("stall", 0)])
def test_an_outage_keeps_the_last_values_until_it_ends(project, fault, max_age):
    flags.set("banner", True)
    with Proxy(database_url()) as proxy:
        server = project.serve(DATABASE_URL=proxy.url, refresh=3600, PROJECT_CONN_MAX_AGE=max_age)
        assert project.answers() == {"True"}
        getattr(proxy, fault)()
        flags.set("banner", False)
        for _ in range(10):
            assert project.answers(ROUTES[:-1]) == {"True"}
        assert 0 < proxy.refused + proxy.stalled < 20  # Of 40 reads.
        assert server.log.count("last known values") == 1
        proxy.restore()
        wait_for(lambda: project.get("plain") == "False")
        assert project.answers() == {"False"}


@only_on("postgresql", "mysql")
def test_the_command_says_in_one_line_that_the_database_is_down(project):
    with Proxy(database_url()) as proxy:
        proxy.go_down()
        # On MySQL, Django's own check of a UUID field connects before any command starts.
        status, log = project.manage("porch", "flag", DATABASE_URL=proxy.url)
    assert status == 1 and "doesn't answer" in log and "Traceback" not in log


@pytest.mark.browser
def test_the_pages_work_under_a_strict_content_security_policy(project):
    from playwright.sync_api import expect  # noqa: PLC0415 (only in the dev extra)

    project.serve()
    project.log_in()
    cookies = [{"name": c.name, "value": c.value, "url": project.url} for c in project.cookies]
    with chromium() as browser:
        page = browser.new_page()
        page.context.add_cookies(cookies)
        violations = []
        page.on("console", lambda line: "Security Policy" in line.text and violations.append(line))
        page.goto(project.url + LIST)
        switch = page.get_by_role("switch", name="banner")
        switch.click()
        expect(switch).to_be_checked()
        expect(switch).to_have_css("width", "42px")
        page.get_by_role("link", name="banner").click()
        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Percentage").fill("0 %")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_text("On for nobody")).to_be_visible()
        page.goto(f"{project.url}{LIST}detail/?name=banner")
        page.get_by_role("button", name="Restore: on for everyone").first.click()
        expect(page.get_by_text("banner is now on for everyone.")).to_be_visible()
        assert violations == []
        with page.expect_console_message(lambda line: "Security Policy" in line.text):
            page.evaluate("document.body.setAttribute('style', 'color: red')")  # It is enforced.
    assert project.answers() == {"True"}
