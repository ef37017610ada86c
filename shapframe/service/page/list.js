// The list of rows. The service searches, sorts and pages it, so it may be long.

import { asking, badge, byId, element, tell } from "./dom.js";

export function rowList(model) {
  const state = { sort: null, descending: false, start: 0 };
  const head = byId("rows").tHead.rows[0];
  const [names, ...others] = model.columns.map((column, sort) => ({ ...column, sort }));
  const columns = [{ ...names, isNumber: false }, { isNumber: true, sort: "score" }, ...others];
  let fragmentOf, returnedFrom, page;

  const load = asking("rows", "rows", (answer, { start, view, opensFirst }) => {
    tell("failure", answer.error);
    if (answer.error) return;
    page = answer;
    const [first, last, found, total] = [start + 1, start + page.rows.length, page.found, page.total]
      .map((count) => count.toLocaleString("en"));
    const among = page.found < page.total ? ` found among ${total}` : "";
    byId("count").textContent = page.found ? `${first}–${last} of ${found}${among}` : "No row matches.";
    byId("previous").ariaDisabled = start === 0;
    byId("next").ariaDisabled = start + page.size >= page.found;
    head.cells[1].firstChild.textContent = model.views[view].score;
    columns.forEach(({ sort }, i) => {
      const direction = state.descending ? "descending" : "ascending";
      head.cells[i].ariaSort = sort === state.sort ? direction : null;
    });
    const lines = page.rows.map(line);
    byId("rows").tBodies[0].replaceChildren(...lines);
    lines[page.rows.findIndex(({ key }) => key === returnedFrom)]?.querySelector("a").focus();
    returnedFrom = null;
    if (opensFirst) lines[0]?.querySelector("a").click();
  });

  function update(changes, opensFirst = false) {
    Object.assign(state, changes);
    load({ ...state, opensFirst, search: byId("search").value, view: byId("view").selectedIndex });
  }

  function line({ key, cells: [name, ...cells], score, decision }) {
    const link = element("a", { href: `#${fragmentOf(key)}`, title: name }, name || "(no name)");
    const cell = (text, i) => {
      const classes = [others[i].isNumber && "number", text === "missing" && "aside"];
      return element("td", { className: classes.filter(Boolean).join(" "), dir: "auto" }, text);
    };
    const onclick = (event) => {
      if (event.target !== link && getSelection().isCollapsed) link.click();
    };
    return element(
      "tr",
      { onclick },
      element("th", { scope: "row" }, link),
      element("td", { className: "number" }, score, " ", decision && badge(decision)),
      ...cells.map(cell),
    );
  }

  for (const { name, isNumber, sort } of columns) {
    const onclick = () => update({ sort, descending: state.sort === sort && !state.descending, start: 0 });
    const button = element("button", { type: "button", onclick }, name ?? "Score");
    head.append(element("th", { scope: "col", className: isNumber ? "number" : "" }, button));
  }
  byId("search").oninput = () => update({ start: 0 });
  byId("search").onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) update({ start: 0 }, true);
  };
  for (const [id, direction] of [["previous", -1], ["next", 1]]) {
    byId(id).onclick = () => {
      const start = state.start + direction * page.size;
      if (start >= 0 && start < page.found) update({ start });
    };
  }

  return {
    /** `fragment` gives a row's address, and `key` is that of the row that was open last. */
    show(fragment, key) {
      [fragmentOf, returnedFrom, document.title] = [fragment, key, "What if?"];
      update({});
    },
  };
}
