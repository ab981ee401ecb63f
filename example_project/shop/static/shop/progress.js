// Keeps the order's steps fresh until all are done.
const progress = document.getElementById("progress");

for (let pause = 250; progress.querySelector("li:not(.done)"); pause = Math.min(pause * 1.2, 3000)) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  // While the shop restarts there is no answer, and the next round asks again.
  const html = await fetch(location.href).then((response) => response.text()).catch(() => "");
  const latest = new DOMParser().parseFromString(html, "text/html").getElementById("progress");
  if (latest && latest.textContent !== progress.textContent) {
    progress.replaceChildren(...latest.childNodes);
  }
}
