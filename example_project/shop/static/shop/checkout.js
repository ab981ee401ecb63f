// Names the product and the total beside the button, since the chosen tile may be out of sight.
const form = document.querySelector("form");

function summarize() {
  const { quantity, summary } = form.elements;
  const chosen = form.querySelector("[name=product]:checked");
  if (!chosen) {
    summary.value = "Choose a product";
  } else if (!quantity.validity.valid) {
    summary.value = chosen.dataset.name;
  } else {
    const total = form.elements[`price-${chosen.value}`].value * quantity.valueAsNumber;
    summary.value = `${quantity.valueAsNumber} × ${chosen.dataset.name}: $${total.toFixed(2)}`;
  }
}

form.addEventListener("input", summarize);
addEventListener("pageshow", summarize); // Going back restores the fields, with no input event.
summarize();
