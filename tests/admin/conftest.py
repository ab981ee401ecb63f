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
