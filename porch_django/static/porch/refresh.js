// Keeps the overview fresh without moving the reader's place, focus or aim.
"use strict";
{
    const PERIOD_MS = 5000;
    const PATIENCE_MS = 20000;
    const FOCUSABLE = "a, button, summary";
    const live = document.getElementById("porch-live");
    const stale = document.getElementById("porch-stale");
    const held = document.getElementById("porch-held");
    const toggle = document.getElementById("porch-refresh");

    const identify = (element) =>
        element.getAttribute("href") ?? element.ariaLabel ?? element.parentElement.id;

    // A row must not shift under a pointer that is about to press, nor text under a selection.
    const selected = () => !getSelection().isCollapsed && getSelection().containsNode(live, true);
    const inUse = () =>
        live.querySelector("button:hover") && Date.now() - pointedAt < PERIOD_MS || selected();
    document.addEventListener("selectionchange", () => {
        held.hidden = !(selected() && toggle.control.checked);
    });
    let pointedAt = 0;
    live.addEventListener("pointermove", () => { pointedAt = Date.now(); });

    function show(fresh) {
        const focused = live.contains(document.activeElement) && identify(document.activeElement);
        const opened = [...live.querySelectorAll("details[open]")].map((details) => details.id);
        const scrolled = [...live.querySelectorAll(".porch-scroll")].map((box) => box.scrollLeft);
        live.replaceChildren(...fresh.childNodes);
        opened.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
        live.querySelectorAll(".porch-scroll").forEach((box, n) => { box.scrollLeft = scrolled[n] ?? 0; });
        [...live.querySelectorAll(FOCUSABLE)]
            .find((element) => identify(element) === focused)
            ?.focus({preventScroll: true});
    }

    async function refresh() {
        const began = Date.now();
        if (!document.hidden && toggle.control.checked) {
            try {
                const response = await fetch(location.href, {
                    headers: {"Porch-Refresh": "1"},
                    signal: AbortSignal.timeout(PATIENCE_MS),
                });
                const page = new DOMParser().parseFromString(await response.text(), "text/html");
                const fresh = page.getElementById("porch-live"); // An error or login page has none.
                stale.hidden = Boolean(fresh);
                if (fresh && !inUse()) {
                    show(fresh);
                }
            } catch {
                stale.hidden = false;
            }
        }
        // A database that is slow to answer is asked less often.
        setTimeout(refresh, Math.min(Math.max(PERIOD_MS, 10 * (Date.now() - began)), 60000));
    }

    toggle.hidden = false;
    // A page that opened without its count of scheduled jobs gets it at once.
    setTimeout(refresh, document.getElementById("porch-uncounted") ? 0 : PERIOD_MS);
}
