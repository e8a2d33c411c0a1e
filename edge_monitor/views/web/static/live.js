// Keeps the page up to date, and sends its commands. All markup comes from the daemon's templates.

const REFRESH_MS = 1000;
const PATIENCE_MS = 4000;
const ASSET_ROW = "asset "; // The name of a part that is an asset's row begins with this.

const main = document.querySelector("main");
const lost = document.querySelector("#lost");
const find = document.querySelector("#find");
const dialog = document.querySelector("dialog");
const form = dialog.querySelector("form");
// These have the element of each part of the page, and the markup that it was last given.
const parts = new Map([...main.children].map((part) => [part.dataset.part, part]));
const drawn = new Map();
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

let version = main.dataset.version;
// Ages go by the daemon's steady clock, since this device's may be set differently.
let clockOffset = main.dataset.now - performance.now() / 1000;
let lastHeard = new Date();

function ago(seconds) {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)} ${unit} ago`;
  }
  return `${Math.max(0, Math.round(seconds))} s ago`;
}

function showTimes() {
  const now = performance.now() / 1000 + clockOffset;
  for (const each of main.querySelectorAll("[data-age]")) each.textContent = ago(now - each.dataset.age);
  for (const each of main.querySelectorAll("time[datetime]:not([title])")) {
    each.title = each.textContent;
    each.textContent = moment.format(new Date(each.dateTime));
  }
}

function filter() {
  const wanted = find?.value.trim().toLowerCase() ?? "";
  for (const [name, part] of parts) {
    if (!name.startsWith(ASSET_ROW)) continue;
    const asset = name.slice(ASSET_ROW.length);
    part.hidden = !asset.toLowerCase().includes(wanted);
  }
}

function apply(update) {
  for (const [name, html] of Object.entries(update.parts)) {
    if (!parts.has(name)) parts.set(name, document.createElement("div"));
    // What has not changed is left alone, so that it keeps the focus and any selected text.
    if (drawn.get(name) !== html) parts.get(name).innerHTML = html;
    drawn.set(name, html);
  }
  if (!update.order) return;
  const order = new Set(update.order);
  for (const [name, part] of parts) {
    if (order.has(name)) continue;
    part.remove();
    parts.delete(name);
    drawn.delete(name);
  }
  // Only the parts that are out of place are moved.
  let next = main.firstElementChild;
  for (const name of order) {
    if (parts.get(name) === next) next = next.nextElementSibling;
    else main.insertBefore(parts.get(name), next);
  }
  filter();
}

async function refresh() {
  try {
    const response = await fetch(`?since=${version}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if ([401, 404].includes(response.status)) location.assign("/");
    const update = await response.json();
    apply(update);
    version = update.version;
    clockOffset = update.now - performance.now() / 1000;
    lastHeard = new Date();
    lost.hidden = true;
  } catch {
    lost.querySelector("time").textContent = lastHeard.toLocaleTimeString();
    lost.hidden = false;
  }
  showTimes();
}

function openDialog(button) {
  const { action, asset, component, seq } = button.dataset;
  const shelving = action === "shelve";
  const needsReason = shelving || action === "close";
  form.querySelector("h2").textContent = `${button.textContent} ${asset} ${component}`;
  form.querySelector(".primary").textContent = button.textContent;
  form.querySelector("#duration").hidden = !shelving;
  form.querySelector("#why").textContent = needsReason ? "Reason" : "Note (optional)";
  form.querySelector(".error").textContent = "";
  form.reason.value = "";
  form.reason.required = needsReason;
  form.by.value = localStorage.name ?? "";
  form.onsubmit = async (submitting) => {
    submitting.preventDefault();
    localStorage.name = form.by.value;
    const command = {
      request: crypto.getRandomValues(new Uint32Array(3)).join("-"),
      action,
      component,
      by: form.by.value,
      reason: form.reason.value,
      seq: Number(seq), // The daemon declines the command if the alert has changed since this.
    };
    if (shelving) command.seconds = Number(form.seconds.value);
    form.querySelector(".error").textContent = await send(asset, command);
  };
  dialog.showModal();
}

// The result says what went wrong, and is empty if nothing did.
async function send(asset, command) {
  try {
    const response = await fetch(`/assets/${encodeURIComponent(asset)}/command`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(command),
    });
    if (response.status === 409) return (await response.json()).message;
    if (!response.ok) return await response.text();
    dialog.close();
    return "";
  } catch {
    return "The daemon could not be reached.";
  }
}

main.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  if (button) openDialog(button);
});
form.querySelector("#cancel").onclick = () => dialog.close();
find?.addEventListener("input", filter);
showTimes();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden) await refresh();
}
