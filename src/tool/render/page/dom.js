// Elements. Text only ever goes in as text nodes, so nothing from a trace can be markup.

/**
 * @typedef {Node | string | null | undefined | false} Child
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 */

/**
 * @template {Element} T
 * @param {T} element @param {Attributes} attributes @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} attributes @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} label @param {() => void} action @param {Attributes} attributes */
export function button(label, action, attributes = {}) {
  const element = html("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

/** Buttons of which one is pressed, at first the first. @param {string[]} labels @param {(label: string) => void} action */
export function choice(labels, action) {
  const buttons = labels.map((label, index) =>
    button(
      label,
      () => {
        for (const other of buttons)
          other.setAttribute("aria-pressed", String(other === buttons[index]));
        action(label);
      },
      { "aria-pressed": index === 0 },
    ),
  );
  return labels.length > 1 && html("div", { class: "controls" }, ...buttons);
}

/** @param {string} title @param {string} caption @param {Child[]} children */
export function figure(title, caption, ...children) {
  const words = html("figcaption", {}, html("h3", {}, title), html("p", {}, caption));
  return html("figure", {}, words, ...children);
}

/** @param {[string, string][]} entries a label and a colour each */
export function legend(entries) {
  const items = entries.map(([label, colour]) =>
    html("li", {}, html("i", { style: `background:${colour}` }), label),
  );
  return html("ul", { class: "legend" }, ...items);
}

/** Calls `draw` whenever the element gets another width. @param {Element} element @param {(width: number) => void} draw */
export function onWidth(element, draw) {
  let last = 0;
  new ResizeObserver(() => {
    const width = element.clientWidth;
    if (width === 0 || width === last) return;
    last = width;
    requestAnimationFrame(() => draw(width));
  }).observe(element);
}

/** @param {Child[]} lines the first is the heading @param {number} x @param {number} y */
export function showTip(lines, x, y) {
  const tip =
    document.getElementById("tip") ??
    document.body.appendChild(html("div", { id: "tip", role: "status" }));
  tip.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, line)));
  tip.hidden = false;
  tip.style.left = "0";
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${Math.max(4, Math.min(x + 14, document.documentElement.clientWidth - width - 4))}px`;
  tip.style.top = `${y + height + 24 > innerHeight ? y - height - 12 : y + 18}px`;
}

export function hideTip() {
  document.getElementById("tip")?.setAttribute("hidden", "");
}
