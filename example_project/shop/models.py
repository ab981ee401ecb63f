import uuid

from django.core.validators import MinValueValidator
from django.db import models
from django.urls import reverse

_DRAWINGS = {"lantern", "mug", "blanket", "planter", "chimes", "birdhouse"}  # In products.svg.


class Product(models.Model):
    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=80)
    blurb = models.CharField(max_length=200, blank=True)
    price = models.DecimalField(max_digits=8, decimal_places=2, validators=[MinValueValidator(0)])
    grams = models.PositiveIntegerField("weight in grams", null=True, blank=True)
    listed = models.BooleanField(default=True)
    staff_pick = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return str(self.name)

    def clean(self) -> None:
        self.slug = self.slug.lower()  # Forms then refuse "Mug" beside "mug".

    @property
    def drawing(self) -> str:
        return str(self.slug) if self.slug in _DRAWINGS else "parcel"


class Order(models.Model):
    # The order's page needs no login, so its address must not be guessable.
    reference = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveSmallIntegerField()
    total = models.DecimalField(max_digits=10, decimal_places=2)
    email = models.EmailField(blank=True)
    placed_at = models.DateTimeField(auto_now_add=True, db_index=True)
    # For the staff. The shopper sees only that there is one.
    shipping_problem = models.TextField(blank=True, db_default="", editable=False)

    def __str__(self) -> str:
        return f"Order {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("order", args=[self.reference])


class Receipt(models.Model):
    order = models.OneToOneField(Order, models.CASCADE)
    issued_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"R-{self.pk:05d}"


class Shipment(models.Model):
    order = models.OneToOneField(Order, models.CASCADE)
    tracking_code = models.CharField(max_length=40)
    booked_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return str(self.tracking_code)


class DailyReport(models.Model):
    day = models.DateField(unique=True)
    orders = models.PositiveIntegerField()
    revenue = models.DecimalField(max_digits=14, decimal_places=2)

    def __str__(self) -> str:
        return f"Sales on {self.day}"
