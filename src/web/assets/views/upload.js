// The form for a batch. Its prompts and its cost are shown before anything is added.

import { post } from "../api.js";
import { checkbox, labelled, listed, openForm, suggest, suggested } from "../dialog.js";
import { field, h, patch } from "../dom.js";
import { keep, recall } from "../drafts.js";
import { count, sentence } from "../format.js";
import { groupLink, notice, toast } from "../parts.js";
import { revealed } from "../text.js";
import { words } from "../wording.js";

/** @typedef {{ name: string, base64: string }} Sent */
/** @typedef {{ columns: string[], rows: number, sheets: string[], group: string | null, is_documents: boolean }} Source */

/** @typedef {{ prompt: string, type: string | null, schema: string | null }} Example One of a batch's rows */

/** The controls that say what a batch asks, which must stay the same for its answers to be kept. */
const ASKED = ["input", "schema", "type", "agent", "usd", "sheet", "encoding"];
const MOST_BYTES = 128 * 2 ** 20;
/** @type {Record<string, string>} The form's names for the flags that the server's messages mention. */
const CONTROLS = {
  "--each": "the form",
  "--input": "“What to ask of each”",
  "--group": "“Name of the batch”",
  "--limit": "“Only the first rows”",
  "--sheet": "“Sheet”",
  "--encoding": "“Encoding”",
  "--price-for MODEL": "“Price it for”",
  "--redo": "“Start over”",
  "--append": "“Keep the other rows”",
  "--replace": "“Drop the rows of other files”",
};

/**
 * @param {{ group?: string, earlier?: string, example?: Example | null }} [preset] The batch to upload again, or to
 * make a later pass over
 */
export function upload({ group, earlier, example } = {}) {
  /** @type {Record<string, string | null | undefined> | undefined} */
  const remembered = group && recall(`asked/${group}`);
  const [about, preview] = [h("div.stack.source"), h("div.stack.preview-of-batch")];
  /** @type {Promise<Sent[]>} */
  let files = Promise.resolve([]);
  /** The request whose preview is shown. Only that one can be added. */
  let [previewed, choices] = ["", 0];
  const source = async () => ({ ...where(form), ...(earlier ? { each_of: earlier } : { files: await files }) });

  const describe = async () => {
    const turn = ++choices;
    patch(about, h("p.hint", null, "Reading…"));
    /** @type {Source | Error} */
    const found = await source()
      .then((sent) => post("ui/columns", sent))
      .catch((error) => error);
    if (turn !== choices) return;
    if (found instanceof Error) return patch(about, notice(inForm(found.message)));
    if (!earlier) control(form, "group").placeholder = found.group ?? "Required for documents";
    patch(about, summary(found, control(form, "input")));
  };
  const choose = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
    const chosen = [...(target.files ?? [])];
    for (const other of form.querySelectorAll("input[type=file]"))
      if (other !== target) Reflect.set(other, "value", "");
    files = encoded(chosen);
    return describe();
  };
  const pickers = h(
    "div.pair",
    null,
    labelled("A table, or documents", h("input", { type: "file", multiple: true, onchange: choose })),
    labelled("Or a folder of documents", h("input", { type: "file", webkitdirectory: true, onchange: choose })),
  );
  const question = h("textarea", {
    name: "input",
    rows: 3,
    required: true,
    placeholder: "What is the mood of this review? {{ review }}",
  });
  const body = [
    !earlier && pickers,
    about,
    labelled("What to ask of each", question),
    example &&
      !remembered &&
      h("div", null, h("p.hint", null, "Its first row was asked:"), h("pre.raw", null, revealed(example.prompt))),
    labelled(
      "Fields of the answer",
      h("textarea", { name: "schema", rows: 1, placeholder: "mood, reason" }),
      "Names with commas between, or a JSON Schema. Each becomes a column, of text unless the schema says otherwise. With none, the answer is one text.",
    ),
    h(
      "div.pair",
      null,
      labelled("Name of the batch", h("input", { name: "group", value: group, required: Boolean(earlier) })),
      labelled("Type", suggested("type", "types", "general")),
      labelled("Only the first rows", h("input", { name: "limit", type: "number", min: 1, placeholder: "All" })),
      labelled("Budget for each, in dollars", h("input", { name: "usd", type: "number", min: 0, step: "any" })),
    ),
    h(
      "details",
      null,
      h("summary", null, "Sheet, encoding, price and rows that are already there"),
      h(
        "div.pair",
        null,
        labelled("Sheet", h("input", { name: "sheet", onchange: describe })),
        labelled(
          "Encoding",
          h("input", { name: "encoding", placeholder: "UTF-8, windows-1252, gbk", onchange: describe }),
        ),
        labelled("Price it for", h("input", { name: "price_for", placeholder: "The model used last" })),
        labelled("Agent", suggested("agent", "agents", "Anyone")),
      ),
      checkbox("split", "Ask in parts about what is too long for the model"),
      checkbox("redo", "Start over the rows that were asked something else"),
      checkbox("keep", "Keep the other rows, which this file no longer has"),
      checkbox("replace", "Drop the rows of other files"),
    ),
    preview,
  ];

  /** @type {import("../dialog.js").Form["send"]} */
  const send = async (filled, button) => {
    const asked = settings(filled);
    const key = JSON.stringify([asked, where(filled), choices]);
    const isAdding = button === "add" && previewed === key;
    const sent = { ...asked, ...(await source()), dry_run: !isAdding };
    /** @type {BatchOutcome} */
    const outcome = await post("batches", sent).catch((error) => Promise.reject(new Error(inForm(error.message))));
    if (isAdding) {
      keep(`asked/${outcome.group}`, Object.fromEntries(ASKED.map((name) => [name, field(filled, name)])));
      toast("good", inForm(outcome.notes[0]));
      location.hash = groupLink(outcome.group);
      return;
    }
    previewed = key;
    patch(preview, shown(outcome));
    addButton.hidden = false;
    preview.scrollIntoView({ block: "start" });
    return false;
  };
  const form = openForm({
    title: earlier ? `Ask more of each row of ${earlier}` : group ? `Upload ${group} again` : "New batch",
    body,
    buttons: [
      ["preview", "Preview"],
      ["add", "Add the batch"],
    ],
    send,
    draft: `batch/${group ?? ""}/${earlier ?? ""}`,
    isWide: true,
  });
  const addButton = /** @type {HTMLButtonElement} */ (form.querySelector("button[value=add]"));
  addButton.hidden = true;
  for (const [name, value] of Object.entries(remembered || { type: example?.type, schema: example?.schema })) {
    control(form, name).value ||= value ?? "";
  }
  form.addEventListener("input", () => {
    addButton.hidden = true;
    patch(preview, null);
  });
  if (earlier) describe();
  suggest();
}

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 * @returns {HTMLTextAreaElement}
 */
function control(form, name) {
  return /** @type {HTMLTextAreaElement} */ (form.elements.namedItem(name));
}

/**
 * @param {File[]} chosen
 * @returns {Promise<Sent[]>}
 */
async function encoded(chosen) {
  if (chosen.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES)
    throw new Error("The upload is over the limit of 128 MiB.");
  /** @type {(file: File) => Promise<Sent>} */
  const encode = (file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      const name = file.webkitRelativePath || file.name;
      reader.onload = () => resolve({ name, base64: String(reader.result).split("base64,")[1] ?? "" });
      reader.onerror = () => reject(new Error(`${name} can't be read. Choose it again.`));
      reader.readAsDataURL(file);
    });
  return Promise.all(chosen.map(encode));
}

/**
 * @param {HTMLFormElement} form
 * @returns {object}
 */
function where(form) {
  return { sheet: field(form, "sheet") || undefined, encoding: field(form, "encoding") || undefined };
}

/**
 * @param {HTMLFormElement} form
 * @returns {object}
 */
function settings(form) {
  const value = (/** @type {string} */ name) => field(form, name) || undefined;
  const isOn = (/** @type {string} */ name) => Boolean(value(name)) || undefined;
  return {
    task: {
      input: value("input"),
      type: value("type"),
      agent: value("agent"),
      schema: schema(field(form, "schema")),
      split: isOn("split"),
      budget: value("usd") && { usd: Number(value("usd")) },
    },
    group: value("group"),
    limit: value("limit") && Number(value("limit")),
    price_for: value("price_for"),
    redo: isOn("redo"),
    append: isOn("keep"),
    replace: isOn("replace"),
  };
}

/**
 * @param {string} typed
 * @returns {object | undefined}
 */
function schema(typed) {
  if (/^[[{]/.test(typed)) {
    try {
      return JSON.parse(typed);
    } catch (error) {
      throw new Error(`The answer's schema isn't valid JSON: ${/** @type {Error} */ (error).message}`);
    }
  }
  const required = [...new Set(listed(typed.replaceAll("\n", ",")))];
  const properties = Object.fromEntries(required.map((name) => [name, { type: "string" }]));
  return required.length ? { type: "object", properties, required } : undefined;
}

/**
 * @param {Source} source
 * @param {HTMLTextAreaElement} question
 * @returns {Child}
 */
function summary({ columns, rows, sheets, is_documents }, question) {
  if (is_documents) return h("p.hint", null, `${count(rows, "document")}. Each is attached to its prompt, whole.`);
  const chip = (/** @type {string} */ name) => {
    const onclick = () => {
      const tag = /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) ? name : `row[${JSON.stringify(name)}]`;
      question.setRangeText(`{{ ${tag} }}`, question.selectionStart, question.selectionEnd, "end");
      question.dispatchEvent(new Event("input", { bubbles: true }));
      question.focus();
    };
    return h("button.small", { type: "button", "data-key": name, onclick }, name);
  };
  const sheet = sheets.length > 1 ? ` on the sheet ${sheets[0]} (it also has ${sheets.slice(1).join(", ")})` : "";
  return [
    h("p.hint", null, `${count(rows, "row")}${sheet}. Press a column to put it in the question.`),
    h("div.buttons", null, columns.map(chip)),
  ];
}

/**
 * @param {BatchOutcome} outcome
 * @returns {Child}
 */
function shown({ previews, notes, warnings }) {
  const prompt = (/** @type {BatchOutcome["previews"][0]} */ { heading, prompt: text }) =>
    h(
      "div",
      null,
      h("p.hint", null, heading.startsWith("row ") ? sentence(heading) : heading),
      h("pre.raw", null, revealed(text)),
    );
  return [
    notes.map((note) => h("p.estimate", null, words(inForm(note)))),
    warnings.map((warning) => notice(inForm(warning))),
    previews.map(prompt),
  ];
}

/**
 * @param {string} message
 * @returns {string}
 */
function inForm(message) {
  const named = message.replace(/`[^`]*`|--[a-z-]+(?: MODEL)?/g, (flag) => CONTROLS[flag] ?? flag);
  return named.replace("with `group`", `under ${CONTROLS["--group"]}`).replace("the same command", "adding it again");
}
