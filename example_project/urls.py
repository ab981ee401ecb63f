from django.contrib import admin
from django.urls import path

from example_project.shop import api, views

urlpatterns = [
    path("", views.storefront, name="storefront"),
    path("orders/<uuid:reference>/", views.order, name="order"),
    path("orders", api.create_order),
    path("jobs", api.count_jobs),
    path("flags/<str:name>", api.set_flag),
    path("admin/", admin.site.urls),
]
