from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from example_project.shop import catalog
from example_project.shop.flags import BANNER, STAFF_PICKS
from example_project.shop.forms import CheckoutForm
from example_project.shop.models import Order

BANNER_TEXT = "Free shipping on every order this week"


@never_cache
def storefront(request: HttpRequest) -> HttpResponse:
    form = CheckoutForm(request.POST if request.method == "POST" else None, initial={"quantity": 1})
    if placed := form.place():
        return redirect(placed)

    # Shoppers don't sign in. With VisitorMiddleware, each still keeps a place in a percentage.
    banner = BANNER_TEXT if BANNER.is_on(request) else None
    context = {
        "form": form,
        "page": catalog.page(request.GET.get("page", "1")),
        "banner": banner,
        "staff_picks": STAFF_PICKS.is_on(request),
    }
    response = render(request, "shop/storefront.html", context, status=400 if form.errors else 200)
    if banner:
        response["X-Store-Banner"] = banner
    return response


@never_cache
def order(request: HttpRequest, reference: UUID) -> HttpResponse:
    known = Order.objects.select_related("product", "receipt", "shipment")
    if found := known.filter(reference=reference).first():
        return render(request, "shop/order.html", {"order": found})
    return render(request, "shop/no_order.html", status=404)
