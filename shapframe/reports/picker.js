// The report's picker, over the rows that `picker.py` packs. The address keeps the row's number.

const byId = (id) => document.getElementById(id);
const { labels, outputs, texts, places } = JSON.parse(byId("rows").textContent);
const [search, rowMenu, outputMenu] = ["search", "row", "output"].map(byId);

function show() {
  const found = rowMenu.value !== "";
  byId("caption").textContent = found ? `Row ${labels[rowMenu.value]}` : "";
  if (!found) return byId("waterfall").replaceChildren();
  const [unit, note, ...packed] = outputs[outputMenu.selectedIndex][rowMenu.value];
  const lines = packed.map((line) => line.map((number, i) => (i < 4 ? texts[number] : number / places)));
  drawWaterfall(byId("waterfall"), { unit: texts[unit], note: texts[note], lines });
}

// List the rows whose label holds the searched text, with a label that is just that text first.
function list() {
  const wanted = search.value.trim().toLowerCase();
  const [whole, partial] = [[], []];
  labels.forEach((label, row) => {
    const text = label.toLowerCase();
    if (text.includes(wanted)) (wanted && text === wanted ? whole : partial).push(new Option(label, row));
  });
  rowMenu.replaceChildren(...whole, ...partial);
  rowMenu.disabled = !rowMenu.length;
  const every = `${labels.length.toLocaleString("en")} row${labels.length === 1 ? "" : "s"}`;
  byId("count").textContent = wanted ? `${rowMenu.length.toLocaleString("en")} of ${every}` : every;
}

function choose() {
  show();
  if (rowMenu.value !== "") history.replaceState(null, "", `#row-${Number(rowMenu.value) + 1}`);
}

function follow() {
  search.value = "";
  list();
  const row = Number(location.hash.replace("#row-", "")) - 1;
  rowMenu.selectedIndex = row in labels ? row : 0;
  show();
}

search.addEventListener("input", () => {
  list();
  choose();
});
rowMenu.addEventListener("change", choose);
outputMenu.addEventListener("change", show);
addEventListener("hashchange", follow);
byId("picker").hidden = false;
follow();
