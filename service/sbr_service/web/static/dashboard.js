// Keeps a page current. Every page also works without scripts.

const REFRESH_MILLISECONDS = 1000;
// A slow page is refetched less often, to bound its share of the server's time.
const MIN_IDLE_RATIO = 4;

// Fetch a page, and return `{ response, page }`, or null if the server cannot be reached.
async function fetchPage(url, options) {
  try {
    const response = await fetch(url, { ...options, headers: { Accept: "text/html", ...options.headers } });
    return { response, page: new DOMParser().parseFromString(await response.text(), "text/html") };
  } catch {
    return null;
  }
}

// Make `current` equal to `latest` in place, so that controls keep their focus, text and files.
function patchNode(current, latest) {
  if (current.isEqualNode(latest)) return;
  if (!(current instanceof Element) || current.nodeName !== latest.nodeName) return current.replaceWith(latest);
  for (const { name } of [...current.attributes]) {
    if (name !== "open" && !latest.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of latest.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  const getKey = (node) => node.getAttribute?.("id") ?? node.nodeName;
  const unmatched = Map.groupBy(current.childNodes, getKey);
  const pairs = [...latest.childNodes].map((child) => [unmatched.get(getKey(child))?.shift(), child]);
  for (const node of [...unmatched.values()].flat()) node.remove();
  pairs.forEach(([match, child], index) => {
    const occupant = current.childNodes[index] ?? null;
    if (match !== occupant) current.insertBefore(match ?? child, occupant);
    if (match) patchNode(match, child);
  });
}

// Patch each of `elements` from the element with its id in `page`.
function patchElements(elements, page) {
  const focused = document.activeElement;
  const focusedRegion = focused.closest("[data-live]");
  for (const element of elements) {
    const latest = page.getElementById(element.id);
    if (latest) patchNode(element, latest);
  }
  // Moving or removing an element drops its focus.
  if (document.activeElement !== focused) {
    const target = focused.isConnected ? focused : focusedRegion?.querySelector("a, button");
    target?.focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("pagepatch"));
}

// While a page shows an unfinished job, refetch it and patch the elements marked `data-live`.
async function refreshPage() {
  const startTime = performance.now();
  if (!document.hidden) {
    const { response, page } = (await fetchPage(location.href, { headers: { "Live-Parts-Only": "true" } })) ?? {};
    if (response?.redirected || response?.status === 404) return location.reload();
    document.querySelector("#offline").hidden = Boolean(response?.ok);
    if (response?.ok) {
      patchElements(document.querySelectorAll("[data-live]"), page);
      if (!page.querySelector("main[data-unfinished]")) return;
    }
  }
  const duration = Math.min(performance.now() - startTime, 5 * REFRESH_MILLISECONDS);
  setTimeout(refreshPage, Math.max(REFRESH_MILLISECONDS, MIN_IDLE_RATIO * duration));
}

// A browser may keep even a `no-store` page in memory for Back, and the session may have ended since.
if (document.querySelector("#sign-out")) {
  window.addEventListener("pagehide", ({ persisted }) => (document.body.hidden = persisted));
  window.addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

if (document.querySelector("main[data-unfinished]")) setTimeout(refreshPage, REFRESH_MILLISECONDS / 4);
