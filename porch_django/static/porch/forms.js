// Sends a form once however often it is pressed, and keeps the reader's place across a switch.
"use strict";
{
    const PLACE = "porch-place";
    const RESEND_AFTER_MS = 10000; // The browser's Stop button sends no event.
    // A warning or an error is at the top of the page, and has to be seen.
    const troubled = /warning|error/.test(document.currentScript.dataset.messages);
    const keyOf = (button) => button.dataset.stay ?? (button.role === "switch" && button.ariaLabel);
    let sent = null;

    addEventListener("submit", (event) => {
        const {target: form, submitter} = event;
        if (form.method !== "post" || event.defaultPrevented) {
            return;
        }
        if (sent?.form === form && Date.now() - sent.at < RESEND_AFTER_MS) {
            event.preventDefault();
            return;
        }
        sent = {form, at: Date.now()};
        if (submitter && keyOf(submitter)) {
            const top = submitter.getBoundingClientRect().top;
            sessionStorage.setItem(PLACE, JSON.stringify({at: location.href, key: keyOf(submitter), top}));
        }
    });

    addEventListener("pageshow", () => {
        sent = null;
        const place = JSON.parse(sessionStorage.getItem(PLACE));
        sessionStorage.removeItem(PLACE);
        if (place?.at === location.href && !troubled) {
            const button = [...document.querySelectorAll("button")].find((one) => keyOf(one) === place.key);
            button?.focus({preventScroll: true});
            scrollBy({top: button ? button.getBoundingClientRect().top - place.top : 0, behavior: "instant"});
        }
    });
}
