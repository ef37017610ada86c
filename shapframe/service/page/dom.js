// Elements, and questions to the service. Text is only ever set as text.

export const byId = (id) => document.getElementById(id);

/** An element with these properties. Children that are null or false are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

/** Show a message in an element, or hide the element if there is none. */
export function tell(id, message) {
  byId(id).textContent = message ?? "";
  byId(id).hidden = !message;
}

/**
 * The service's answer, with its `warnings`, or else an `error` and the `field` at fault.
 * Questions go in the body of a POST, since a server may log a query.
 */
export async function ask(path, question = {}) {
  try {
    const url = new URL(`page/${path}`, location.origin + location.pathname);
    const response = await fetch(url, { method: "POST", body: JSON.stringify(question) });
    const warnings = JSON.parse(response.headers.get("X-Warnings") ?? "[]");
    return { ...(await response.json()), warnings };
  } catch {
    return { error: "The service does not answer. It may have been stopped.", warnings: [] };
  }
}

/** A function that asks one question at a time, and shows only the answer to the latest. */
export function asking(path, busyId, show) {
  let waiting = null;
  return async (question) => {
    const isAsking = waiting !== null;
    waiting = question;
    if (isAsking) return;
    byId(busyId).ariaBusy = "true";
    let asked, answer;
    while (asked !== waiting) answer = await ask(path, (asked = waiting));
    waiting = null;
    byId(busyId).ariaBusy = "false";
    show(answer, asked);
  };
}

export const badge = (decision) => element("span", { className: `badge ${decision}` }, decision);
