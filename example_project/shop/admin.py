from django.contrib import admin
from django.http import HttpRequest

from example_project.shop.models import DailyReport, Order, Product

admin.site.register(Product, list_display=["name", "price", "grams", "listed", "staff_pick"])
admin.site.register(DailyReport, list_display=["day", "orders", "revenue"])


@admin.register(Order)
class OrderAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = [
        *("__str__", "product", "quantity", "total", "placed_at"),
        *("receipt", "shipment", "shipping_problem"),
    ]
    list_select_related = ["product", "receipt", "shipment"]
    readonly_fields = ["product", "quantity", "total"]  # As the shopper agreed to them.

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # Only `orders.place` gives an order the job that confirms it.
