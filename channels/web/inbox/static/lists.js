// A list's rows stay where they are. inbox.js keeps #latest current, and what differs is offered on a button.
import { showLocalTimes } from "./inbox.js";

const [rows, latest, news, find] = ["rows", "latest", "news", "find"].map((id) => document.getElementById(id));
const states = (text) => new Map(text.split(/\s+/).filter(Boolean).map((word) => word.split(":")));

function offerChanges() {
  const [shown, current] = [states(rows.dataset.rows), states(latest.textContent)];
  const added = [...current.keys()].filter((id) => !shown.has(id)).length;
  const changed = [...shown].filter(([id, state]) => current.get(id) !== state).length;
  news.disabled = !added && !changed;
  news.textContent = [added && `${added} new`, changed && `${changed} changed`].filter(Boolean).join(", ");
  if (added && !shown.size && !rows.querySelector("a")) showChanges();
}

async function showChanges() {
  const response = await fetch(location.href, { redirect: "manual" }).catch(() => null);
  if (!response?.ok) return false; // inbox.js says what is wrong
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("rows");
  // Another account's rows must not appear under this one's name.
  if (!fresh || page.querySelector("[name=csrf]")?.value !== document.querySelector("[name=csrf]")?.value) return false;
  for (const ticked of rows.querySelectorAll("input:checked")) page.getElementById(ticked.id)?.setAttribute("checked", "");
  showLocalTimes(fresh);
  rows.dataset.rows = fresh.dataset.rows;
  rows.replaceChildren(...fresh.childNodes);
  news.disabled = true;
  news.textContent = "";
  return true;
}

// The button hides once it is pressed, so the focus goes to the first row that it brought.
news.addEventListener("click", async () => {
  const before = states(rows.dataset.rows);
  if (!(await showChanges())) return;
  const titles = [...rows.querySelectorAll("a[id]:not(.button)")];
  (titles.find((title) => !before.has(title.id)) ?? titles[0] ?? find?.elements.q)?.focus();
});
new MutationObserver(offerChanges).observe(latest, { childList: true, characterData: true, subtree: true });

// Pages show local times, so a time that is typed is local too.
const { time, zone } = find?.elements ?? {};
if (time && (!time.value || zone.value)) {
  document.getElementById("zone").textContent = "your time";
  find.addEventListener("submit", () => (zone.value = time.value && new Date(time.value).getTimezoneOffset()));
}
