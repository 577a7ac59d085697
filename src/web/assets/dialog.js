// The dialog, and the controls of its forms.

import { get } from "./api.js";
import { byId, h, patch, redraw } from "./dom.js";
import { forget, keep, recall } from "./drafts.js";
import { attempt, toast } from "./parts.js";
import { holdButtons } from "./settle.js";

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {Child} body
 * @property {[value: string, text: string][]} buttons The first is the usual one
 * @property {(filled: HTMLFormElement, button: string) => Promise<unknown>} send The dialog closes unless this
 * throws or returns false
 * @property {string} [draft] The key under which what is typed is kept until it has been sent
 * @property {boolean} [isWide]
 */

/**
 * @param {Form} form
 * @returns {HTMLFormElement}
 */
export function openForm({ title, body, buttons, send, draft, isWide }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
  const error = h("p.error", { role: "alert" });
  const complain = (/** @type {Child} */ why) => {
    patch(error, why);
    if (why) error.scrollIntoView({ block: "nearest" });
  };
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const pressed = /** @type {HTMLButtonElement | null} */ (event.submitter)?.value ?? buttons[0][0];
    const work = async () => {
      complain(null);
      if ((await send(form, pressed)) === false) return;
      if (draft) forget(draft);
      if (form.isConnected) dialog.close();
      redraw();
    };
    return attempt(form, work, (why) => (dialog.open && form.isConnected ? complain(why) : toast("bad", why)));
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  const form = /** @type {HTMLFormElement} */ (
    h(
      "form",
      { onsubmit, onkeydown, autocomplete: "off" },
      h("h2", { id: "dialog-title" }, title),
      body,
      error,
      h(
        "div.buttons",
        null,
        buttons.map(([value, text], index) =>
          h(index ? "button" : "button.primary", { value, "data-guard": value }, text),
        ),
        h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
      ),
    )
  );
  if (draft) {
    restore(form, recall(draft));
    form.addEventListener("input", () => keep(draft, entries(form)));
  }
  dialog.classList.toggle("wide", Boolean(isWide));
  dialog.replaceChildren(form);
  dialog.onclose = holdButtons;
  if (!dialog.open) dialog.showModal();
  return form;
}

/**
 * Asks before an action that can't be taken back.
 * @param {string} title
 * @param {string} consequence
 * @param {string} button
 * @param {() => Promise<unknown>} act
 */
export function confirmThat(title, consequence, button, act) {
  openForm({ title, body: h("p", null, consequence), buttons: [["yes", button]], send: act });
}

/**
 * @param {HTMLFormElement} form
 * @returns {Record<string, string[]>}
 */
function entries(form) {
  const data = new FormData(form);
  const texts = (/** @type {string} */ name) => data.getAll(name).filter((value) => typeof value === "string");
  return Object.fromEntries([...data.keys()].map((name) => [name, texts(name)]));
}

/**
 * @param {HTMLFormElement} form
 * @param {Record<string, string[]> | undefined} kept
 */
function restore(form, kept) {
  const controls = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]")]);
  for (const control of kept ? controls : []) {
    const [value] = kept?.[control.name] ?? [];
    if (control.type === "checkbox") control.checked = value !== undefined;
    else if (value !== undefined && !["hidden", "file"].includes(control.type)) control.value = value;
  }
}

/**
 * @param {string} text
 * @param {Child} control
 * @param {string} [hint]
 * @returns {HTMLElement}
 */
export function labelled(text, control, hint) {
  const label = h("label", null, h("span", null, text), control);
  return hint ? h("div.hinted", null, label, h("p.hint", null, hint)) : label;
}

/**
 * @param {string} name
 * @param {string} text
 * @returns {HTMLElement}
 */
export function checkbox(name, text) {
  return h("label.check", null, h("input", { type: "checkbox", name }), text);
}

/**
 * @param {string} name
 * @param {[value: string, text: string][]} options
 * @param {string} [chosen]
 * @returns {HTMLElement}
 */
export function select(name, options, chosen) {
  const option = (/** @type {string[]} */ [value, text]) =>
    h("option", { value: value || true, selected: value === chosen }, text);
  return h("select", { name }, options.map(option));
}

/**
 * A text box that offers one of the server's lists, once `suggest` has filled that in.
 * @param {string} name
 * @param {keyof Suggestions} list
 * @param {string} placeholder
 * @param {string} [value]
 * @returns {HTMLElement}
 */
export function suggested(name, list, placeholder, value) {
  return h("input", { name, list: `suggested-${list}`, placeholder, value, autocapitalize: "none" });
}

/** @returns {Promise<void>} */
export async function suggest() {
  /** @type {Partial<Suggestions>} */
  const suggestions = await get("ui/suggestions").catch(() => ({}));
  const options = (/** @type {string[]} */ values) => values.map((value) => h("option", { value }));
  const lists = Object.entries(suggestions).map(([list, all]) =>
    h("datalist", { id: `suggested-${list}` }, options(all)),
  );
  patch(byId("suggestions"), lists);
}

/**
 * The items of a list that was typed with commas between.
 * @param {string} text
 * @returns {string[]}
 */
export function listed(text) {
  return text
    .split(/[,，、]/)
    .map((item) => item.trim())
    .filter(Boolean);
}
