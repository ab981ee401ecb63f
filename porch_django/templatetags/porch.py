"""`{% load porch %}`"""

from django import template

from porch_django import flags

__all__ = ["register"]

register = template.Library()


@register.simple_tag
def flag(name: str, actor: object = None, *, default: bool | None = None) -> bool:
    """`{% flag "banner" request.user as banner %}`"""
    return flags.is_on(name, actor, default=default)
