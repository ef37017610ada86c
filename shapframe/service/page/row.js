// One row: its score, waterfall and reasons, its curve and its way to approval, as it is edited.

import { drawCurve } from "./curve.js";
import { asking, badge, byId, element, tell } from "./dom.js";
import { fieldForm } from "./form.js";

const RULES = { fixed: "stays", any: "may change", up: "may rise", down: "may fall" };
const FLAGS = { protected: "protected", unusual: "unusual value" };

export function rowView(model) {
  const { fields } = model;
  const varied = fields.map((field, i) => ({ ...field, i })).filter(({ varies }) => varies);
  const form = fieldForm(fields, (i) => {
    if (fields[i].varies) byId("varied").value = i;
    explain(question());
  });
  let key; // It is undefined while no row is open, and null for the typical record.
  let curve = null;
  const question = () => ({ row: key, edits: form.edits(), view: byId("view").selectedIndex });

  const load = asking("record", "row", (answer, { row, takesFocus }) => {
    if (row !== key) return;
    tell("failure", answer.error);
    byId("row").hidden = Boolean(answer.error);
    if (answer.error) return byId("failure").append(" ", element("a", { href: "#" }, "See all rows."));
    const name = key === null ? "A typical record" : `${model.columns[0].name} ${answer.name}`;
    byId("name").textContent = name;
    byId("row").classList.add("stale");
    for (const id of ["before", "score", "decision", "plan", "curve"]) byId(id).replaceChildren();
    curve = null;
    form.fill(answer.values);
    explain(question());
    if (takesFocus) {
      byId("name").focus();
      scrollTo(0, 0);
    }
  });

  const explain = asking("explanation", "waterfall", (answer, asked) => {
    if (asked.row !== key) return;
    const isAtField = form.mark(answer);
    tell("failure", !isAtField && answer.error);
    tell("warnings", answer.warnings.join(" "));
    byId("row").classList.toggle("stale", Boolean(answer.error));
    byId("score-name").textContent = model.views[asked.view].score;
    byId("score").textContent = answer.score ?? "–";
    byId("before").textContent = asked.edits.length && answer.before ? `${answer.before} →` : "";
    const state = isAtField ? element("span", { className: "badge" }, "check the marked field") : "";
    byId("decision").replaceChildren(answer.decision ? badge(answer.decision) : state);
    if (answer.error) return;
    drawWaterfall(byId("waterfall"), answer.waterfall);
    const isDeclined = answer.decision === "declined";
    byId("reasons-part").hidden = !isDeclined;
    byId("reasons").replaceChildren(...(answer.reasons ?? []).map(reason));
    byId("recourse-part").hidden = !isDeclined || !varied.length;
    if (!byId("recourse-part").hidden) findPlan();
    if (varied.length) followCurve();
  });

  function reason(line) {
    const flags = Object.keys(FLAGS).filter((flag) => line[flag] === true);
    const notes = flags.map((flag) => element("span", { className: "badge" }, FLAGS[flag]));
    return element("li", {}, element("bdi", {}, line.reason), " ", ...notes);
  }

  const askCurve = asking("curve", "curve", (answer, { row, field, view }) => {
    if (row !== key) return;
    curve = () => drawCurve(byId("curve"), answer, fields[field], model.views[view], model.cutoff);
    if (answer.error) curve = () => byId("curve").replaceChildren(aside(answer.error));
    curve();
  });
  const followCurve = () => askCurve({ ...question(), field: Number(byId("varied").value) });

  const askPlan = asking("recourse", "plan", (answer, { row }) => {
    if (row !== key) return;
    const notes = answer.warnings.map(aside);
    if (answer.error || !answer.changes.length) {
      const tried = { 1: "No single change", 2: "No change of one or two fields" }[answer.most];
      const none = tried ? `${tried} was found that leads to approval.` : "No field may change.";
      return byId("plan").replaceChildren(element("p", {}, answer.error ?? none), ...notes);
    }
    const change = ({ field, from, to }) =>
      element("li", {}, element("bdi", {}, fields[field].name), " from ", element("bdi", {}, from),
        " to ", element("strong", { dir: "auto" }, to));
    const onclick = () => {
      form.set(answer.changes.map(({ field, value }) => [field, value]));
      byId(`field-${answer.changes[0].field}`).focus();
    };
    byId("plan").replaceChildren(
      element("p", {}, `The smallest change that is approved gives ${answer.score}:`),
      element("ul", {}, ...answer.changes.map(change)),
      element("button", { type: "button", onclick }, "Try these values"),
      aside("It describes the model, not what the change would do in the world."),
      ...notes,
    );
  });

  const rules = varied.map(({ name, i, isOrdered, mayChange }) => {
    const options = Object.entries(RULES).slice(0, isOrdered ? 4 : 2);
    const select = element("select", {}, ...options.map(([rule, text]) => new Option(text, rule)));
    select.value = mayChange ? "any" : "fixed";
    select.onchange = findPlan;
    byId("rules").append(element("label", {}, element("bdi", {}, name), select));
    return () => [i, select.value];
  });

  function findPlan() {
    askPlan({ ...question(), rules: rules.map((read) => read()).filter(([, rule]) => rule !== "fixed") });
  }

  tell("comparison", model.comparison);
  byId("curve-part").hidden = !varied.length;
  byId("varied").append(...varied.map(({ name, i }) => new Option(name, i)));
  byId("varied").onchange = followCurve;
  addEventListener("resize", () => curve?.());

  return {
    /** Open a row. One that is open already keeps its edits. */
    open(row, takesFocus) {
      if (row === key && !byId("row").hidden) return explain(question());
      key = row;
      load({ row, takesFocus });
    },
    close() {
      key = undefined;
      byId("row").hidden = true;
    },
  };
}

const aside = (text) => element("p", { className: "aside note" }, text);
