import secrets
from datetime import timedelta
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from example_project.shop import catalog, orders
from example_project.shop.flags import BANNER, STAFF_PICKS
from example_project.shop.forms import OrderForm
from example_project.shop.models import Order

BANNER_TEXT = "Free shipping on every order this week"


@never_cache
def storefront(request: HttpRequest) -> HttpResponse:
    form = OrderForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        return redirect(orders.place(**form.cleaned_data))

    # A rollout gives each actor a steady answer. Shoppers don't log in, so a cookie is the actor.
    visitor = request.get_signed_cookie("visitor", None) or secrets.token_hex(4)
    banner = BANNER_TEXT if BANNER.is_on(visitor) else None
    context = {
        "form": form,
        "products": catalog.products(),
        "banner": banner,
        "staff_picks": STAFF_PICKS.is_on(visitor),
        "visitor": visitor,
    }
    response = render(request, "shop/storefront.html", context, status=400 if form.errors else 200)
    response.set_signed_cookie(
        "visitor", visitor, max_age=timedelta(days=365), httponly=True, samesite="Lax"
    )
    if banner:
        response["X-Store-Banner"] = banner
    return response


@never_cache
def order(request: HttpRequest, reference: UUID) -> HttpResponse:
    known = Order.objects.select_related("product", "receipt", "shipment")
    return render(
        request, "shop/order.html", {"order": get_object_or_404(known, reference=reference)}
    )
