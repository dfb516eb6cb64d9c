// Keeps a page current by fetching it again. The server makes all of the markup.
"use strict";

const PERIOD_MS = 1000;
const PATIENCE_MS = 30000;
const trouble = document.getElementById("trouble");
const pause = document.getElementById("pause");
let paused = false;

// Changes only what differs, so that focus, selection, scrolling and open details stay.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName || shown.nodeType !== Node.ELEMENT_NODE) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((node, i) => (i < before.length ? patch(before[i], node) : shown.append(node)));
  before.slice(after.length).forEach((node) => node.remove());
}

async function refresh() {
  // Not the document's own URL, which may hold a password that fetch refuses.
  const address = location.origin + location.pathname + location.search;
  const answer = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!answer.ok) throw new Error(`status ${answer.status}`);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!paused) patch(document.querySelector("main"), fresh.querySelector("main"));
}

async function keepCurrent() {
  const start = performance.now();
  if (!paused && !document.hidden) {
    const message = await refresh().then(
      () => "",
      (error) => `Out of date: the daemon gives no page (${error.message}).`,
    );
    if (trouble.textContent !== message) trouble.textContent = message;
  }
  // A page that is costly to make is asked for less often.
  setTimeout(keepCurrent, Math.min(PATIENCE_MS, PERIOD_MS + 10 * (performance.now() - start)));
}

pause.hidden = false;
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume" : "Pause";
});
setTimeout(keepCurrent, PERIOD_MS);
