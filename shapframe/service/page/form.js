// A control for each field. It knows which were edited, and leaves every check to the service.

import { byId, element } from "./dom.js";

const HINTS = { time: "2024-01-31", duration: "P1DT12H" };
const MOST_OPTIONS = 500;
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

export function fieldForm(fields, onEdit) {
  const edits = new Map();
  let original = [];
  const controls = fields.map((field, i) => {
    const id = `field-${i}`;
    const isChoice = field.levels.length > 0 && field.levels.length <= MOST_OPTIONS;
    const control = (isChoice ? choice : textBox)(field, (value) => edit(i, value));
    const note = element("span", { id: `${id}-note`, className: "note" });
    control.input.id = id;
    control.input.setAttribute("aria-describedby", note.id);
    const words = field.name.split(/(?<=[_.])/).flatMap((word) => [element("wbr"), word]).slice(1);
    const label = element("label", { htmlFor: id, dir: "auto" }, ...words);
    const line = element("div", { className: "field" }, label, ...control.parts, note);
    return { ...control, line, note };
  });
  byId("fields").append(...controls.map(({ line }) => line));
  byId("reset").onclick = () => set([...edits.keys()].map((i) => [i, original[i]]));

  function edit(i, value) {
    if (value === original[i]) edits.delete(i);
    else edits.set(i, value);
    mark();
    onEdit(i);
  }

  /** Give some fields new values: pairs of a field's position and its value. */
  function set(pairs) {
    for (const [i, value] of pairs) {
      controls[i].show(value);
      edit(i, value);
    }
  }

  /** Mark the edited fields, and the one that is refused. Returns whether there is such a one. */
  function mark({ field, error } = {}) {
    controls.forEach(({ line, input, note }, i) => {
      const isRefused = fields[i].name === field;
      line.classList.toggle("edited", edits.has(i));
      input.ariaInvalid = isRefused;
      const was = edits.has(i) ? `was ${short(original[i]) ?? "missing"}` : "";
      note.textContent = isRefused ? error.replace(" of record 0", "") : was;
    });
    byId("reset").ariaDisabled = edits.size === 0;
    return fields.some(({ name }) => name === field);
  }

  function fill(values) {
    original = values;
    edits.clear();
    controls.forEach(({ show }, i) => show(values[i]));
    mark();
  }

  return { fill, set, mark, edits: () => [...edits] };
}

/** A long fraction is shown rounded. It is used whole until it is edited. */
function short(value) {
  return typeof value === "number" && Math.abs(value) < 1e6 ? Number(value.toPrecision(7)) : value;
}

function choice(field, onEdit) {
  const input = element("select");
  let levels;
  input.onchange = () => onEdit(levels[input.selectedIndex][0]);
  function show(value) {
    const isOwn = ([level]) => JSON.stringify(level) === JSON.stringify(value);
    levels = [...field.levels, [null, "(missing)"]];
    if (!levels.some(isOwn)) levels.push([value, `${value} (unknown to the model)`]);
    input.replaceChildren(...levels.map(([, text]) => new Option(text)));
    input.selectedIndex = levels.findIndex(isOwn);
  }
  return { input, parts: [input], show };
}

function textBox(field, onEdit) {
  const input = element("input", { autocomplete: "off", placeholder: HINTS[field.kind] ?? "missing" });
  const [min, max, step] = field.slider ?? [];
  // The box takes the arrow keys too, so the slider is for a pointer alone.
  const slider = field.slider && element("input", { type: "range", min, max, step, tabIndex: -1, ariaHidden: "true" });
  const read = () => {
    const text = input.value.trim();
    if (text === "") return null;
    if (field.kind === "label") return field.levels.find(([, name]) => name === text)?.[0] ?? input.value;
    return field.kind === "number" && DECIMAL.test(text) && isFinite(text) ? Number(text) : text;
  };
  function show(value, inBox = true) {
    if (inBox) input.value = short(value) ?? "";
    if (!slider) return;
    slider.classList.toggle("idle", typeof value !== "number");
    slider.value = typeof value === "number" ? value : min;
  }
  input.oninput = () => {
    show(read(), false);
    onEdit(read());
  };
  if (slider) {
    slider.oninput = () => {
      input.value = slider.value;
      input.oninput();
    };
    input.onkeydown = (event) => {
      const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      const now = typeof read() === "number" ? read() : min;
      input.value = Number((now + direction * step).toPrecision(12));
      input.oninput();
    };
  }
  input.classList.toggle("amount", Boolean(slider));
  return { input, parts: slider ? [input, slider] : [input], show };
}
