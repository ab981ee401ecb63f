from uuid import UUID, uuid4, uuid5

from django import forms
from django.db import IntegrityError

from example_project.shop import catalog, orders
from example_project.shop.models import Order, Product


class OrderForm(forms.Form):
    """What the storefront and the JSON route both ask."""

    product = forms.CharField(max_length=50)
    quantity = forms.IntegerField(min_value=1, max_value=99)
    email = forms.EmailField(max_length=254, required=False)

    def clean_product(self) -> Product:
        on_sale = Product.objects.filter(listed=True)
        if product := on_sale.filter(slug=self.cleaned_data["product"].lower()).first():
            return product
        others = ", ".join(on_sale.values_list("slug", flat=True)[:10])
        raise forms.ValidationError(f"That is not on sale. These are: {others or 'none'}.")

    def place(self) -> Order | None:
        """The order, or None with the reason in `errors`."""
        if not self.is_valid():
            return None
        data = self.cleaned_data
        try:
            return orders.place(data["product"], data["quantity"], data["email"], self.reference())
        except IntegrityError:  # The product was deleted a moment ago.
            self.add_error("product", "That is no longer on sale.")
            return None

    def reference(self) -> UUID:
        return uuid4()


class CheckoutForm(OrderForm):
    """The storefront's form, which also sends back the prices that it showed."""

    token = forms.UUIDField(initial=uuid4, widget=forms.HiddenInput)

    def clean_product(self) -> Product:
        product = super().clean_product()
        if self.data.get(f"price-{product.slug}") != str(product.price):
            catalog.forget()  # A change by `update()` or by SQL sends no signal.
            raise forms.ValidationError(
                f"{product} now costs ${product.price}. Place the order again to accept that."
            )
        return product

    def reference(self) -> UUID:
        """The same for the same choices on one page, so a double click makes one order."""
        data = self.cleaned_data
        return uuid5(data["token"], f"{data['product'].pk} {data['quantity']} {data['email']}")
