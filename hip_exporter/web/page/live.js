// Keeps the page up to date by fetching it again and changing only what differs, so that the scroll
// position, the selection and the open rows all stay.
"use strict";
const POLL_MS = 3000, PATIENCE_MS = 8000, ROWS = "hip-exporter rows";
const root = document.documentElement;
let timer, isPolling = false;

// Which rows the reader has opened or closed, by id. A browser may refuse to store them.
const choices = {};
try { Object.assign(choices, JSON.parse(sessionStorage.getItem(ROWS))); } catch {}

function choose(row, isOpen) {
  choices[row.id] = { isOpen, findings: row.dataset.findings };
  try { sessionStorage.setItem(ROWS, JSON.stringify(choices)); } catch {}
}

// A choice to close a row lasts only until its findings change.
function restoreRows() {
  for (const row of document.querySelectorAll("details")) {
    const choice = choices[row.id];
    if (choice && (choice.isOpen || choice.findings === row.dataset.findings)) row.open = choice.isOpen;
  }
}

// A link may leave out the PCI domain, as the tiles do.
function openTarget(hash) {
  const id = hash.slice(1).replace(/%3A/gi, ":").toLowerCase();
  const row = document.getElementById(id) ?? document.getElementById(`0000:${id}`);
  if (row?.localName === "details") choose(row, (row.open = true));
  return row;
}

// Moving an element takes away its focus and its selection.
function isHeld(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (!selection.isCollapsed && node.contains(selection.anchorNode));
}

// The row on screen that the reader holds, or else the top one, once the headline has scrolled away.
function rowBeingRead() {
  const inSight = [...document.querySelectorAll(".gpu")].filter(row => {
    const box = row.getBoundingClientRect();
    return box.bottom > 0 && box.top < innerHeight;
  });
  return inSight.find(isHeld) ?? (document.querySelector("main").getBoundingClientRect().top < 0 ? inSight[0] : null);
}

// What makes a fresh node the same as an old one. Those that are alike pair off in order.
function keyOf(node) {
  return [node.nodeName, node.id, node.classList?.[0], node.dataset?.key].join(" ");
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (fresh.open && fresh.dataset.findings !== old.dataset.findings) old.open = true;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spares = new Map([...old.childNodes].map(child => [keyOf(child), []]));
  for (const child of old.childNodes) spares.get(keyOf(child)).push(child);
  const children = [...fresh.childNodes].map(wanted => {
    const match = spares.get(keyOf(wanted))?.shift();
    if (match) update(match, wanted);
    return match ?? wanted;
  });
  for (const spare of [...spares.values()].flat()) spare.remove();
  let place = old.firstChild;
  for (const child of children) {
    const isAhead = place && place.compareDocumentPosition(child) === Node.DOCUMENT_POSITION_FOLLOWING;
    if (child === place || (isAhead && isHeld(child))) place = child.nextSibling;
    else old.insertBefore(child, place);
  }
}

// The row that is being read keeps its rank and its place on screen, and the others move around it.
function show(page) {
  const row = rowBeingRead(), top = row?.getBoundingClientRect().top, twin = row && page.getElementById(row.id);
  if (twin) {
    twin.dataset.rank = row.dataset.rank;
    const rows = [...page.querySelectorAll(".gpu")];
    twin.parentNode.append(...rows.sort((one, other) => (one.dataset.rank < other.dataset.rank ? -1 : 1)));
  }
  const isAtTop = scrollY === 0;
  update(document.body, page.body);
  if (twin && !isAtTop) scrollBy(0, row.getBoundingClientRect().top - top);
  document.title = page.title;
}

async function fetchPage() {
  const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !page.getElementById("lost")) throw new Error("That is not the status page.");
  return page;
}

async function poll() {
  if (isPolling) return;
  clearTimeout(timer);
  isPolling = true;
  try {
    show(await fetchPage());
    root.classList.remove("lost");
  } catch {
    root.classList.add("lost");
    document.getElementById("lost").hidden = false;
    document.querySelector("h1").textContent = "The exporter does not answer";
    document.title = `No answer · ${document.querySelector("nav b").textContent}`;
  }
  root.style.scrollPaddingTop = `${document.getElementById("lost").offsetHeight}px`; // it stays on screen
  isPolling = false;
  timer = setTimeout(poll, POLL_MS);
}

document.addEventListener("click", event => {
  const summary = event.target.closest("summary"), tile = event.target.closest(".tile");
  if (summary) choose(summary.parentElement, !summary.parentElement.open);
  if (tile) openTarget(tile.hash);
});
// The clipboard is closed to a page on plain HTTP, so a command selects itself and the reader copies it.
document.addEventListener("focusin", event => event.target.matches(".command") && getSelection().selectAllChildren(event.target));
addEventListener("hashchange", () => openTarget(location.hash)?.scrollIntoView());
// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || poll());

root.classList.add("live");
restoreRows();
if (performance.getEntriesByType("navigation")[0]?.type !== "reload") openTarget(location.hash)?.scrollIntoView();
timer = setTimeout(poll, POLL_MS);
