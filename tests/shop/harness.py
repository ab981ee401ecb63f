"""One copy of the shop, with its own data folder, as real processes on loopback."""

import json
import re
import socket
import sqlite3
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from tests.waiting import wait_for

SETTINGS = "tests.shop.settings"
TOKEN = "only-for-tests"


class Shop:
    def __init__(self, folder, children):
        self.folder, self.children = folder, children
        self.port, self.token = None, TOKEN

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def log_in(self, page, path):
        page.goto(self.url + path)
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password:").fill((self.folder / "admin_password").read_text().strip())
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(self.url + path)

    def manage(self, *args, **env):
        return self.children.start(sys.executable, "manage.py", *args, env=env)

    def run(self, *args, **env):
        """The output of a command that has to succeed."""
        child = self.manage(*args, **env)
        assert child.wait() == 0, child.log
        return child.log

    def gunicorn(self, *args, workers=2, app="example_project.wsgi"):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port, descriptor = listener.getsockname()[1], listener.fileno()
            return self.children.start(
                *(sys.executable, "-m", "gunicorn", app, "--no-control-socket"),
                *(f"--bind=fd://{descriptor}", f"--workers={workers}", *args),
                pass_fds=[descriptor],
            )

    def demo(self, *args, **env):
        """The demo as a user has it, with its login and token read from what it prints."""
        env = {"DJANGO_SETTINGS_MODULE": None, "SHOP_API_TOKEN": None, **env}
        demo = self.manage("demo", "--port=0", *args, **env)
        wait_for(lambda: "Ctrl-C" in demo.log or not demo.alive, 90)
        self.port = int(re.search(r"Shop +http://127.0.0.1:(\d+)", demo.log)[1])
        self.login = re.search(r"Login +(\S+) / (\S+)", demo.log).groups()
        self.token = re.search(r"API token +(\S+)", demo.log)[1]
        return demo

    def _connect(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.connect()
        return closing(connection)

    def _ask(self, connection, path, body=None):
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, text, {"Authorization": f"Bearer {self.token}"})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response

    def request(self, path, body=None):
        with self._connect() as connection:
            return self._ask(connection, path, body)

    def ask_every_worker(self, count):
        """One storefront response from each. A sync worker is tied up by a silent connection."""
        with ExitStack() as stack:
            connections = [stack.enter_context(self._connect()) for _ in range(count)]
            responses = [self._ask(connection, "/") for connection in reversed(connections)]
        assert len({response.headers["X-Worker"] for response in responses}) == count
        return responses

    def ask_until_both_workers_answer(self):
        """The text of every storefront response until then. For workers with threads."""
        responses = []

        def ask():
            responses.append(self.request("/"))
            return len({response.headers["X-Worker"] for response in responses}) == 2

        wait_for(ask, 60)
        return [response.text for response in responses]

    def order(self, query=""):
        response = self.request(f"/orders{query}", {"product": "mug"})
        assert response.status == 201, response.text
        return json.loads(response.text)["id"]

    def column(self, sql):
        with closing(sqlite3.connect(self.folder / "shop.sqlite3", timeout=20)) as database:
            return [row[0] for row in database.execute(sql)]

    def receipts(self):
        return self.column("SELECT order_id FROM shop_receipt ORDER BY order_id")

    def settle(self):
        wait_for(lambda: not self.column("SELECT id FROM wf_jobs"), what="the jobs to end")
