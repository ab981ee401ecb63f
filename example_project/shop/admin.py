from django.contrib import admin

from example_project.shop.models import DailyReport, Order, Product

admin.site.register(Product, list_display=["name", "price", "grams", "listed", "staff_pick"])
admin.site.register(DailyReport, list_display=["day", "orders", "revenue"])
admin.site.register(
    Order,
    list_display=["__str__", "product", "quantity", "total", "placed_at", "receipt", "shipment"],
    list_select_related=["product", "receipt", "shipment"],
)
