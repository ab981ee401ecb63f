from django import forms

from example_project.shop.models import Product


class OrderForm(forms.Form):
    """For the storefront and the JSON route alike."""

    product = forms.CharField(max_length=50)
    quantity = forms.IntegerField(min_value=1, max_value=99, required=False)
    email = forms.EmailField(max_length=254, required=False)

    def clean_product(self) -> Product:
        slug = self.cleaned_data["product"].lower()
        choices = {product.slug.lower(): product for product in Product.objects.filter(listed=True)}
        if slug not in choices:
            raise forms.ValidationError(f"Choose one of: {', '.join(choices)}.")
        return choices[slug]

    def clean_quantity(self) -> int:
        return self.cleaned_data["quantity"] or 1
