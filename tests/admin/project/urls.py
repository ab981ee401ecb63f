from django.contrib.admin import AdminSite
from django.urls import path

import porch_django.admin

site = AdminSite(name="ops")
porch_django.admin.register(site)
urlpatterns = [path("ops/", site.urls)]
