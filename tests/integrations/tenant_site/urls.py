from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.http import HttpResponse, JsonResponse
from django.urls import path
from django.utils.functional import SimpleLazyObject

from porch_django import flags
from tests.integrations.tenant_site import jobs


def sync_view(request):
    for writer in jobs.WRITERS:
        writer.enqueue(name=request.GET["name"])
    jobs.unique.enqueue()
    return HttpResponse()


async def async_view(request):
    for writer in jobs.WRITERS:
        await writer.aenqueue(name=request.GET["name"])
    await jobs.unique.aenqueue()
    return HttpResponse()


flags.segment("queries")(lambda user: User.objects.filter(username="acme").exists())
flags.segment("reads")(lambda user: connection.schema_name == "acme")


async def flag_view(request):
    user, names = SimpleLazyObject(User.objects.get), ["listed", "queries", "reads"]
    answers = [flags.is_on(name, user) for name in names]
    answers += [await flags.ais_on(name, user) for name in names]
    return JsonResponse([user.username, answers], safe=False)


async def cache_view(request):
    return JsonResponse(await jobs.cached_names(), safe=False)


urlpatterns = [
    path("admin/", admin.site.urls),
    path("sync", sync_view),
    path("async", async_view),
    path("flags", flag_view),
    path("caches", cache_view),
]
