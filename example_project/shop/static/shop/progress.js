// Keeps #progress fresh for as long as anything in it is marked data-pending.
const progress = document.getElementById("progress");

for (let pause = 250; progress.querySelector("[data-pending]"); pause = Math.min(pause * 1.2, 3000)) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  // While the shop restarts there is no answer, and the next round asks again.
  const response = await fetch(location.href).catch(() => null);
  if (response?.status === 404 || response?.redirected) {
    location.reload(); // It is gone, and the page that comes instead says so.
    break;
  }
  const html = await response?.text().catch(() => "");
  const latest = new DOMParser().parseFromString(html, "text/html").getElementById("progress");
  if (latest && latest.textContent !== progress.textContent) {
    progress.replaceChildren(...latest.childNodes);
  }
}
