// Keeps the page current, by fetching <body data-source> while the tab is shown. base.html lists what <body> says.
//
// A [data-live] region is replaced by the fetched one of the same id when that has changed. None holds a field to
// type in. A region first gets a `live-update` event, with the new one in `detail`; a script that cancels it holds the
// update back, and is asked again after each poll or on `applyUpdates()`. Afterwards it gets `live-updated`.
import { announce, explainRefusal, isBlocked } from "./banner.js";

const REFRESH_MS = 2000;
const WHO = "/standing";
const here = document.body.dataset;
const main = document.querySelector("main");
const served = new Map();
const waiting = new Map();

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

function holdsSelection(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(region);
}

function counterpart(element, region) {
  if (element.id) return region.querySelector(`#${CSS.escape(element.id)}`);
  const likeness = (each) => `${each.parentElement?.id} ${each.getAttribute("href") ?? each.textContent}`;
  return [...region.querySelectorAll(element.localName)].find((each) => likeness(each) === likeness(element));
}

function replaceRegion(region, fresh) {
  const focused = document.activeElement;
  const successor = region !== focused && region.contains(focused) && (counterpart(focused, fresh) ?? region);
  for (const open of region.querySelectorAll("details[open]")) counterpart(open, fresh)?.setAttribute("open", "");
  for (const ticked of region.querySelectorAll("input:checked")) counterpart(ticked, fresh)?.setAttribute("checked", "");
  showLocalTimes(fresh);
  region.replaceChildren(...fresh.childNodes);
  if (successor === region) region.tabIndex = -1;
  if (successor) successor.focus({ preventScroll: true });
}

export function applyUpdates() {
  for (const [region, fresh] of waiting) {
    const asking = new CustomEvent("live-update", { bubbles: true, cancelable: true, detail: fresh });
    if (holdsSelection(region) || !region.dispatchEvent(asking)) continue;
    waiting.delete(region);
    served.set(region.id, fresh.innerHTML);
    replaceRegion(region, fresh);
    region.dispatchEvent(new Event("live-updated", { bubbles: true }));
  }
}

function adopt(page) {
  const fresh = page.body.dataset;
  if (!("partial" in fresh)) document.title = page.title;
  for (const name of ["version", "notice", "closed"]) here[name] = fresh[name];
  // The same person may have signed in again, and forms are tied to a sign-in.
  const csrf = page.querySelector("[name=csrf]")?.value;
  if (csrf) for (const field of document.querySelectorAll("[name=csrf]")) field.value = csrf;
  waiting.clear();
  for (const region of document.querySelectorAll("[data-live]")) {
    const update = page.getElementById(region.id);
    if (update && served.get(region.id) !== update.innerHTML) waiting.set(region, update);
  }
}

// Nothing of what was shown stays, since it may have been erased.
function giveWayTo(page) {
  waiting.clear();
  served.clear();
  document.title = page.title;
  main.replaceChildren(...page.querySelector("main").childNodes);
  Object.assign(here, { version: "", notice: "", closed: "" }, page.body.dataset);
}

// Returns what keeps the page from being current, if anything: a kind of banner and its detail.
async function poll(source = here.source) {
  const headers = here.version ? { "If-None-Match": `"${here.version}"` } : {};
  const response = await fetch(source, { headers, redirect: "manual", signal: AbortSignal.timeout(15000) });
  if (response.status === 304) return [];
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.body.dataset;
  const signedOut = response.type === "opaqueredirect" || response.status === 401;
  if (fresh.outage) return here.outage ? [] : ["outage", fresh.outage];
  if (!signedOut && (!("source" in fresh) || response.status >= 500) && !(here.outage && fresh.refused)) return ["offline"];
  if (here.outage) {
    location.replace(here.source);
    here.source = "";
  } else if (signedOut) {
    // A page may also lead elsewhere because it is another account's.
    const found = source === WHO ? [] : await poll(WHO);
    return found.length ? found : ["signed-out"];
  } else if (fresh.account && fresh.account !== here.account) return ["other-account", fresh.signedIn];
  else if (fresh.refused) {
    giveWayTo(page);
    here.lost = response.status === 404 ? "gone" : "refused";
  } else adopt(page);
  return [];
}

function show(kind, detail) {
  // An outage says nothing of who is signed in, so what was hidden stays so.
  if (kind !== "outage" && kind !== "offline") {
    document.body.classList.toggle("estranged", kind === "signed-out" || kind === "other-account");
  }
  const buttons = main.querySelectorAll("form[method=post] button");
  if (here.closed) for (const button of buttons) button.ariaDisabled = "true";
  if (kind) return announce(kind, detail);
  applyUpdates();
  announce(here.lost ?? (here.notice && buttons.length ? (here.closed ? "closed" : "changed") : null), here.notice);
}

function nextTurn() {
  return new Promise((resolve) => {
    document.onvisibilitychange = () => document.hidden || resolve();
    setTimeout(() => document.hidden || resolve(), REFRESH_MS);
  });
}

async function keepCurrent() {
  show();
  while (here.source) {
    await nextTurn();
    show(...(await poll().catch(() => ["offline"])));
  }
}

// A form that is bound to fail is not sent, so that what was typed stays.
function guardForms(event) {
  if (event.target.method !== "post" || !isBlocked()) return;
  event.preventDefault();
  explainRefusal();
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
// This also makes the browser forget a form that led here, so that reloading does not send it again.
history.replaceState(null, "", here.address || location.href);
main.addEventListener("submit", guardForms);
showLocalTimes(document);
signInFromLink();
addEventListener("hashchange", signInFromLink);
keepCurrent();
