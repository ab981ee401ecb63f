from django.contrib.auth.hashers import PBKDF2PasswordHasher


class QuickHasher(PBKDF2PasswordHasher):
    """Saves a second at each login. The demo's own settings can still check what it stores."""

    iterations = 1
