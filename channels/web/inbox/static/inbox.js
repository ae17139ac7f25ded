// Keeps the page current. Only [data-live] regions are replaced, and none of them holds a field to type in.
const REFRESH_MS = 2000;
const served = new Map();

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

function replaceRegion(region, fresh) {
  if (!fresh || served.get(region.id) === fresh.innerHTML) return;
  served.set(region.id, fresh.innerHTML);
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  for (const open of region.querySelectorAll("details[open]")) {
    fresh.ownerDocument.getElementById(open.id)?.setAttribute("open", "");
  }
  for (const ticked of region.querySelectorAll("input:checked")) {
    fresh.ownerDocument.getElementById(ticked.id)?.setAttribute("checked", "");
  }
  showLocalTimes(fresh);
  region.replaceChildren(...fresh.childNodes);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh(source) {
  const response = await fetch(source, { redirect: "manual", signal: AbortSignal.timeout(15000) });
  const signedOut = response.type === "opaqueredirect";
  document.getElementById("signed-out").hidden = !signedOut;
  if (signedOut) return;
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const region of document.querySelectorAll("[data-live]")) replaceRegion(region, page.getElementById(region.id));
  if (!page.body.dataset.source) {
    delete document.body.dataset.source;
    for (const button of document.querySelectorAll("main button")) button.disabled = true;
  }
}

async function keepCurrent() {
  while (document.body.dataset.source) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    const failed = await refresh(document.body.dataset.source).then(() => false, () => true);
    document.getElementById("offline").hidden = !failed;
  }
}

// A link carries its token in the fragment, which browsers send to no server.
function signInFromLink() {
  const form = document.getElementById("sign-in");
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!form || !token) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = token;
  form.submit();
}

for (const region of document.querySelectorAll("[data-live]")) served.set(region.id, region.innerHTML);
showLocalTimes(document);
signInFromLink();
addEventListener("hashchange", signInFromLink);
keepCurrent();
