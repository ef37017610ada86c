// Starts the page, and follows the URL. Its fragment names the row, and never reaches a server.

import { ask, byId, tell } from "./dom.js";
import { rowList } from "./list.js";
import { rowView } from "./row.js";

const model = await ask("model");
tell("failure", model.error);
if (!model.error) start();

function start() {
  const hasRows = model.columns !== null;
  const list = hasRows ? rowList(model) : null;
  const row = rowView(model);
  const address = () => new URLSearchParams(location.hash.slice(1));
  let opened = null;

  function follow(event) {
    const key = hasRows ? address().get("row") : null;
    const view = Number(address().get("view"));
    byId("view").selectedIndex = view in model.views ? view : 0;
    byId("back").href = `#${withRow(null)}`;
    tell("failure", null);
    byId("list").hidden = !hasRows || key !== null;
    if (byId("list").hidden) {
      row.open(key, event !== undefined && key !== opened);
    } else {
      row.close();
      list.show(withRow, opened);
    }
    opened = key;
  }

  /** The fragment of the same view, with this row or with none. */
  function withRow(key) {
    const view = byId("view").selectedIndex;
    return new URLSearchParams({ ...(key !== null && { row: key }), ...(view > 0 && { view }) });
  }

  byId("model").textContent = [model.title, model.rule].filter(Boolean).join(", ");
  byId("source").textContent = `Model fingerprint ${model.fingerprint}. Made with shapframe.`;
  byId("back").hidden = !hasRows;
  byId("views").hidden = model.views.length < 2;
  byId("view").append(...model.views.map((view) => new Option(view.name)));
  byId("view").onchange = () => location.replace(`#${withRow(opened)}`);
  addEventListener("hashchange", follow);
  follow();
}
