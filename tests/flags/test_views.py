import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.http import Http404, HttpResponse
from django.utils.decorators import method_decorator
from django.views import View

from porch_django import flags

pytestmark = pytest.mark.django_db
required = flags.required("banner")


class Plain(View):
    def get(self, request):
        return HttpResponse()


class OnGet(View):
    @required
    def get(self, request):
        return HttpResponse()


class OnAsyncGet(View):
    @required
    async def get(self, request):
        return HttpResponse()


@method_decorator(required, name="dispatch")
class OnDispatch(Plain):
    pass


@pytest.mark.parametrize(
    "view",
    [
        OnGet.as_view(),
        async_to_sync(OnAsyncGet.as_view()),
        OnDispatch.as_view(),
        required(Plain.as_view()),
    ],
)
def test_a_class_based_view_serves_only_the_listed_user(rf, view):
    flags.set("banner", True, actors=[7])
    request = rf.get("/")
    request.user = User(pk=7)
    assert view(request).status_code == 200
    request.user = User(pk=8)
    with pytest.raises(Http404):
        view(request)


def test_a_class_is_refused_with_where_to_put_it():
    with pytest.raises(ImproperlyConfigured, match="on a method"):
        required(Plain)


@pytest.mark.slow
def test_rest_framework_views_go_by_the_user_that_they_authenticate(rf):
    api_view = pytest.importorskip("rest_framework.decorators").api_view
    from rest_framework.test import force_authenticate  # noqa: PLC0415
    from rest_framework.views import APIView  # noqa: PLC0415

    def function(request):
        return HttpResponse()

    class Api(APIView):
        def get(self, request):
            return HttpResponse()

    class ApiOnGet(Api):
        get = required(Api.get)

    class ApiOnDispatch(Api):
        dispatch = required(Api.dispatch)

    decorated = method_decorator(required, name="dispatch")(type("Decorated", (Api,), {}))
    views = [cls.as_view() for cls in (ApiOnGet, ApiOnDispatch, decorated)]
    flags.set("banner", True, actors=[User(pk=7)])
    for view in [*views, api_view()(required(function))]:
        for pk, status in [(7, 200), (8, 404)]:
            force_authenticate(request := rf.get("/"), User(pk=pk))
            assert view(request).status_code == status
    for view in (api_view()(function), Api.as_view()):
        with pytest.raises(ImproperlyConfigured, match="below @api_view"):
            required(view)
