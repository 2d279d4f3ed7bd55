// Builds the page from elements and text alone. Nothing is ever parsed as HTML, so users' names stay text.

/** @typedef {Node | string | null | false | undefined} Child */

/**
 * @param {string} tag
 * @param {string} classes
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function el(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * A button that opens an explanation.
 * @param {string | null} subject
 * @param {string} classes
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function asking(subject, classes, ...children) {
  const element = el(subject ? "button" : "div", classes, ...children);
  if (subject) element.dataset.subject = subject;
  return element;
}

/** @type {WeakMap<Element, Map<string, HTMLElement>>} */
const built = new WeakMap();

/**
 * Shows one element for each item, and builds only those whose item has changed. The focus stays with its subject.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} build
 */
export function fill(parent, items, build) {
  const before = built.get(parent) ?? new Map();
  /** @type {Map<string, HTMLElement>} */
  const after = new Map();
  for (const item of items) {
    const key = JSON.stringify(item);
    after.set(key, before.get(key) ?? build(item));
  }
  const focused = document.activeElement;
  const subject = focused instanceof HTMLElement && focused.parentElement === parent && focused.dataset.subject;
  for (const [key, element] of before) if (!after.has(key)) element.remove();
  let next = parent.firstElementChild;
  for (const element of after.values()) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
  built.set(parent, after);
  if (subject && document.activeElement !== focused) {
    [...after.values()].find((element) => element.dataset.subject === subject)?.focus({ preventScroll: true });
  }
}

const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayFormat = new Intl.DateTimeFormat(undefined, { weekday: "short", day: "numeric", month: "short" });

/** @type {(amount: string | number) => string} */
export const money = (amount) => `$${cents.format(Number(amount))}`;
/** @type {(time: number) => string} */
export const clock = (time) => clockFormat.format(time);
/** @type {(time: number) => string} */
export const day = (time) => dayFormat.format(time);
/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
