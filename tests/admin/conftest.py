import re

import pytest
from django.contrib.auth.models import Permission
from django.test import Client


@pytest.fixture
def staff(django_user_model):
    """Make a client for a staff user who has exactly these permissions."""

    def log_in(*codenames):
        user = django_user_model.objects.create_user("-".join(["staff", *codenames]), is_staff=True)
        user.user_permissions.set([Permission.objects.get(codename=name) for name in codenames])
        client = Client()
        client.force_login(user)
        return client

    return log_in


@pytest.fixture
def read(admin_client):
    def get(address, **query):
        response = admin_client.get(f"/admin/porch/{address}", query)
        assert response.status_code == 200
        return response.content.decode()

    return get


@pytest.fixture
def listed(read):
    return lambda **query: {int(n) for n in re.findall(r"job/(\d+)/change/", read("job/", **query))}


@pytest.fixture(scope="session")
def live_server(django_db_setup, live_server):
    """Started any sooner, it takes SQLite to be in memory, and its threads share one connection."""
    assert not live_server.thread.connections_override
    return live_server
