// @ts-check
// Every page works without this. It keeps live parts current, and makes the forms of an import follow their choices.

const POLL_MILLISECONDS = 700;
const TIMEOUT_MILLISECONDS = 10_000;

let isPointerDown = false;

/** What tells a node from its siblings.
 * @param {Node} node
 * @returns {string} */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const value = node.matches("option, button, [type=radio]") ? node.getAttribute("value") : "";
  return [node.nodeName, node.getAttribute("id"), node.getAttribute("name"), node.getAttribute("action"), value].join();
}

/** Makes a node equal to another in place, so that controls keep their focus and what was typed.
 * @param {Node} shown
 * @param {Node} wanted
 * @returns {void} */
function update(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether details are open is the user's choice.
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const unused = [...shown.childNodes];
  const children = [...wanted.childNodes].map((child) => {
    const candidates = child instanceof Element ? unused : unused.slice(0, 1);
    const index = candidates.findIndex((old) => identity(old) === identity(child));
    if (index < 0) return child;
    // Those that it skips are gone, so that none has to move.
    const kept = unused.splice(0, index + 1)[index];
    update(kept, child);
    return kept;
  });
  const wantedNow = new Set(children);
  for (const child of [...shown.childNodes]) if (!wantedNow.has(child)) child.remove();
  children.forEach((child, index) => {
    if (shown.childNodes[index] !== child) shown.insertBefore(child, shown.childNodes[index] ?? null);
  });
}

/** Asks the server for a part of a page. It tells of a lost contact, and follows to the sign-in.
 * @param {string} id
 * @param {string} url
 * @param {RequestInit} request
 * @returns {Promise<HTMLElement | null>} */
async function fetchPart(id, url, request) {
  const answer = await fetch(url, request).catch(() => null);
  if (answer?.redirected && new URL(answer.url).pathname === "/sign-in") location.assign(answer.url);
  const text = (await answer?.text().catch(() => "")) ?? "";
  const part = new DOMParser().parseFromString(text, "text/html").getElementById(id);
  document.getElementById("offline")?.toggleAttribute("hidden", Boolean(part || answer?.redirected));
  return part;
}

/** Keeps the live part current, for as long as the server says that it is live.
 * @returns {Promise<void>} */
async function follow() {
  const shown = document.querySelector("#live[data-live]");
  if (!shown) return;
  const request = { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) };
  const wanted = document.hidden ? null : await fetchPart("live", location.href, request);
  // Nothing may move between the press of a button and its release.
  if (wanted && !isPointerDown) update(shown, wanted);
  setTimeout(follow, POLL_MILLISECONDS);
}

/** Shows the file's rows under the options as they are chosen.
 * @param {HTMLFormElement} form
 * @returns {void} */
function followOptions(form) {
  let latest = 0;
  form.addEventListener("change", async () => {
    const own = ++latest;
    const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    const wanted = await fetchPart("options", form.action, { method: "POST", body });
    while (isPointerDown) await new Promise((resolve) => setTimeout(resolve, 50));
    if (wanted && own === latest) update(form, wanted);
  });
}

/** @param {HTMLFormElement} form
 * @returns {void} */
function assist(form) {
  const button = form.querySelector("button");
  const show = () => {
    const data = new FormData(form);
    for (const set of form.querySelectorAll("fieldset")) {
      if (set.dataset.pipeline) set.hidden = set.disabled = set.dataset.pipeline !== data.get("pipeline");
    }
    const names = data.getAll("file").map((file) => (file instanceof File ? file.name : "")).join(", ");
    if (names) form.querySelector("[data-file-name]")?.replaceChildren(names);
    button?.replaceChildren("Preview");
  };
  form.addEventListener("change", show);
  form.addEventListener("submit", () => button?.replaceChildren("Uploading…"));
  addEventListener("pageshow", show);
}

for (const form of document.forms) {
  if ("upload" in form.dataset) assist(form);
  if (form.matches("#options")) followOptions(form);
}
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu", "change"]) {
  addEventListener(type, () => (isPointerDown = type === "pointerdown"), true);
}
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (history.length > 1) {
    event.preventDefault();
    history.back();
  }
});
setTimeout(follow, POLL_MILLISECONDS / 2);
