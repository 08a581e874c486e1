// The search box. While it holds text, the page shows only what has that text.
import { html } from "./dom.js";
import { count } from "./units.js";

/** What is shown or hidden as a whole. */
const CARDS = "main :is(figure, details, .table, .finding)";

let sought = "";

/** @type {WeakMap<Element, () => number>} */
const searchers = new WeakMap();

export function isSearching() {
  return sought !== "";
}

/** True of anything while nothing is sought. @param {import("./dom.js").Child[]} texts */
export function isSought(...texts) {
  return (
    !sought || texts.some((text) => typeof text === "string" && text.toLowerCase().includes(sought))
  );
}

/**
 * `search` is called whenever the text changes. It shows the element's matches, and counts them.
 * @template {Element} T
 * @param {T} element @param {() => number} search
 */
export function searchable(element, search) {
  element.setAttribute("data-searchable", "");
  searchers.set(element, search);
  return element;
}

/** @param {Element} card */
function matchesIn(card) {
  const parts = [card, ...card.querySelectorAll("[data-searchable]")];
  const found = parts.reduce((sum, part) => sum + (searchers.get(part)?.() ?? 0), 0);
  return found || Number(card.matches(".finding, .table") && isSought(card.textContent));
}

/** Those that the search opened. @type {Set<HTMLDetailsElement>} */
const openedBySearch = new Set();

/** @returns {number} how many matches there are */
function showMatches() {
  let all = 0;
  for (const details of openedBySearch) details.open = false;
  openedBySearch.clear();
  for (const card of document.querySelectorAll(CARDS)) {
    const found = matchesIn(card);
    all += found;
    card.classList.toggle("unsought", isSearching() && found === 0);
    if (isSearching() && found > 0 && card instanceof HTMLDetailsElement && !card.open) {
      card.open = true;
      openedBySearch.add(card);
    }
  }
  for (const section of document.querySelectorAll("section")) {
    const isEmpty = isSearching() && !section.querySelector(`${CARDS}:not(.unsought)`);
    section.classList.toggle("unsought", isEmpty);
    document.querySelector(`nav a[href="#${section.id}"]`)?.classList.toggle("unsought", isEmpty);
  }
  return all;
}

export function searchBox() {
  const input = html("input", {
    type: "search",
    placeholder: "Search (/)",
    "aria-label": "Search",
  });
  const status = html("output", { class: "dim", id: "matches" });
  input.addEventListener("input", () => {
    sought = input.value.trim().toLowerCase();
    const found = showMatches();
    status.value = isSearching() ? `${count(found)} ${found === 1 ? "match" : "matches"}` : "";
    scrollTo(0, 0);
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.focus();
  });
  return html("div", { role: "search" }, input, status);
}
