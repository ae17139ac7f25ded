// The one banner that says why the page is not current, or why its forms are of no use. It stays in sight.
const KINDS = {
  outage: { heading: "Not up to date.", text: (cause) => `${cause}. Trying again.`, blocks: true },
  offline: { heading: "Not up to date.", text: () => "The server is not answering. Trying again.", blocks: true },
  // In another tab, so that what was typed here stays.
  "signed-out": { heading: "You are signed out.", text: () => "", link: "Sign in again", target: "_blank", blocks: true },
  "other-account": {
    heading: "The account has changed.",
    text: (who) => `This browser is now signed in as ${who}, and this page was opened under another name.`,
    link: "Open it with that account",
    blocks: true,
  },
  gone: { heading: "What this page showed is gone.", text: () => "" },
  refused: { heading: "This page can no longer be shown.", text: () => "" },
  closed: { heading: "Too late to decide.", text: (how) => how, blocks: true },
  changed: { heading: "Since you opened this page:", text: (how) => how },
};
const banner = document.getElementById("banner");
let shown = {};

function element(name, textContent, properties = {}) {
  return Object.assign(document.createElement(name), { textContent }, properties);
}

// A screen reader speaks an alert when it is added, so it is made anew, and only when there is news.
function draw(...more) {
  const { heading, text, link, target = "" } = KINDS[shown.kind];
  const notice = element("p", "", { id: shown.kind, className: "notice attention" });
  notice.setAttribute("role", "alert");
  notice.append(element("strong", heading), ` ${text(shown.detail)} `, ...more);
  if (link) notice.append(element("a", link, { href: location.pathname + location.search, target }));
  banner.replaceChildren(notice);
}

export function announce(kind, detail) {
  if (kind === shown.kind && detail === shown.detail) return;
  shown = { kind, detail };
  if (kind) draw();
  else banner.replaceChildren();
}

export function isBlocked() {
  return Boolean(KINDS[shown.kind]?.blocks);
}

export function explainRefusal() {
  draw(element("strong", "Nothing was sent."), " What you typed is still here. ");
}
