// Draws one of `waterfalls.py`'s waterfalls as a table of bars. Text is only ever set as text.

function drawWaterfall(target, { unit, lines, note }) {
  const add = (parent, tag, properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const percent = (share) => `${100 * share}%`;
  target.replaceChildren();
  const table = add(target, "table", { className: "waterfall" });
  const head = add(add(table, "thead"), "tr");
  add(head, "td");
  add(head, "th", { scope: "col", colSpan: 2, textContent: unit });
  const body = add(table, "tbody");
  for (const [name, value, amount, kind, start, end] of lines) {
    const line = add(body, "tr", { className: kind });
    const label = add(line, "th", { scope: "row" });
    add(label, "bdi", { textContent: name });
    if (value !== null) {
      label.append(" ");
      add(add(label, "span", { className: "aside", textContent: "= " }), "bdi", { textContent: value });
    }
    const track = add(line, "td", { ariaHidden: "true" });
    const bar = add(track, "span", { className: "bar" });
    bar.style.left = percent(Math.min(start, end));
    if (kind !== "total") bar.style.width = percent(Math.abs(end - start));
    if (lines[0][3] === "total" && line !== body.rows[lines.length - 1]) add(track, "span", { className: "joint" }).style.left = percent(end);
    add(line, "td", { textContent: amount });
  }
  if (note) add(target, "p", { className: "aside note", textContent: `${note[0].toUpperCase()}${note.slice(1)}.` });
}
