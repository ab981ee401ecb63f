import uuid

from django.contrib.auth.models import AbstractBaseUser, PermissionsMixin
from django.db import models


class Operator(AbstractBaseUser, PermissionsMixin):
    """It has no `id` and no `username`."""

    key = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField(unique=True)
    is_staff = True

    USERNAME_FIELD = "email"
