"""What a first run starts with. Later runs keep whatever has been changed since."""

from django.contrib.auth.models import User
from django.db import transaction

from example_project.local import secret
from example_project.shop.models import Product
from porch_django import flags

ADMIN = "admin"
_PRODUCTS = [
    ("lantern", "Storm lantern", "Burns all evening, whatever the wind does.", "38.00", 900),
    ("mug", "Enamel mug", "Holds a generous coffee and survives the steps.", "14.00", 250),
    ("blanket", "Wool blanket", "For staying out one hour longer.", "89.00", 1600),
    ("planter", "Clay planter", "Comes with a plant that forgives neglect.", "26.00", 2100),
    ("chimes", "Brass chimes", "Four low notes that the neighbours won't mind.", "42.00", 700),
    ("birdhouse", "Cedar birdhouse", "One room, with a view. Suits wrens.", "31.00", 800),
]


@transaction.atomic
def stock_shelves() -> None:
    if Product.objects.exists():
        return
    Product.objects.bulk_create(
        Product(slug=slug, name=name, blurb=blurb, price=price, grams=grams)
        for slug, name, blurb, price, grams in _PRODUCTS
    )
    Product.objects.filter(slug__in=["lantern", "chimes"]).update(staff_pick=True)
    flags.set("staff-picks", True, percent=50, by="the demo")


def admin_password() -> str | None:
    """Makes the admin if need be. None if its password is no longer the generated one."""
    password = secret("admin_password", 8)
    if admin := User.objects.filter(username=ADMIN).first():
        return password if admin.check_password(password) else None
    User.objects.create_superuser(ADMIN, password=password)
    return password
