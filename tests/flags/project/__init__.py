"""A project with UUID users, a strict security policy, and flags in a second database."""
