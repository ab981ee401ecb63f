"""Nothing imports this module but porch."""

from porch_django import flags

flags.declare("banner", description="The sale banner on the storefront")
flags.declare("search", default=True)


@flags.segment("staff")
def is_staff(member):
    return member.is_staff
