"""A project unlike the default: its own user model, only its own admin site, and a prefix."""
