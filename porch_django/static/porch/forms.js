// Sends a form once however often it is pressed, keeps the reader's place across a switch,
// and lets a search take a long paste.
"use strict";
{
    const PLACE = "porch-place";
    const SEARCH_BYTES = 1500;
    const RESEND_AFTER_MS = 10000; // The browser's Stop button sends no event.
    // A warning or an error is at the top of the page, and has to be seen.
    const troubled = /warning|error/.test(document.currentScript.dataset.messages);
    const keyOf = (button) => button.dataset.stay ?? (button.role === "switch" && button.ariaLabel);
    let sent = null;

    // Servers refuse a long address. Of a pasted traceback, the end tells the most.
    function fitted(text) {
        const characters = [...text].slice(-SEARCH_BYTES);
        while (new URLSearchParams({q: characters.join("")}).toString().length > SEARCH_BYTES) {
            characters.splice(0, 20);
        }
        return characters.join("") === text ? text : `…${characters.join("")}`;
    }

    addEventListener("submit", (event) => {
        const {target: form, submitter} = event;
        if (form.method === "get" && form.elements.q) {
            form.elements.q.value = fitted(form.elements.q.value);
        }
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
