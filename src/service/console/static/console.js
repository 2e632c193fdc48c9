// @ts-check
// Every page works without this. It keeps live parts current, and makes the import form follow its choices.

const POLL_MILLISECONDS = 700;

/** Replaces the live part with the server's current one, for as long as that says it is live.
 * @param {string} shown The markup that the server sent last.
 * @returns {Promise<void>} */
async function follow(shown) {
  const part = document.querySelector("#live[data-live]");
  if (!part) return;
  const text = document.hidden ? "" : await fetch(location.href).then((answer) => answer.text(), () => "");
  const next = new DOMParser().parseFromString(text, "text/html").getElementById("live");
  if (next && next.outerHTML !== shown) {
    const stops = () => [...document.querySelectorAll("#live :is(a, button)")];
    const focused = stops().findIndex((stop) => stop === document.activeElement);
    const name = stops()[focused]?.textContent;
    shown = next.outerHTML;
    part.replaceWith(next);
    const same = stops()[focused];
    if (same instanceof HTMLElement && same.textContent === name) same.focus();
  }
  setTimeout(follow, POLL_MILLISECONDS, shown);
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
}
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (history.length > 1) {
    event.preventDefault();
    history.back();
  }
});
setTimeout(follow, POLL_MILLISECONDS / 2, document.getElementById("live")?.outerHTML ?? "");
