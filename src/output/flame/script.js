// Zoom, search and details for a flame graph. Names reach the page only through textContent.
"use strict";
(() => {
  const XHTML = "http://www.w3.org/1999/xhtml";
  const CONTROLS_WIDTH = 560;
  const HINT = "Click a frame to zoom. Press / to search and Esc to reset.";
  const svg = document.documentElement;
  const [group, header, details] = ["frames", "header", "details"].map((id) => document.getElementById(id));
  const [margin, letter, padding] = ["margin", "letter", "padding"].map((key) => Number(group.dataset[key]));

  // Each frame comes right before its descendants, which end at index `end`.
  const frames = [];
  const byElement = new Map();
  const path = [];
  for (const element of group.children) {
    const [depth, start, width] = element.dataset.at.split(" ").map(Number);
    const [title, rect, text] = element.children;
    const tooltip = title.textContent;
    const name = tooltip.slice(0, tooltip.lastIndexOf(" ("));
    const frame = { element, rect, text, tooltip, name, start, width, index: frames.length, end: Infinity };
    for (const finished of path.splice(depth, Infinity, frame)) finished.end = frame.index;
    frames.push(frame);
    byElement.set(element, frame);
  }
  const holds = (outer, inner) => outer.index <= inner.index && inner.index < outer.end;
  let focus = frames[0];

  function add(parent, namespace, tag, attributes) {
    const element = parent.appendChild(document.createElementNS(namespace, tag));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  }

  const island = add(header, svg.namespaceURI, "foreignObject", { y: 4, width: CONTROLS_WIDTH, height: 30 });
  const controls = add(island, XHTML, "div", { id: "controls" });
  const matched = add(controls, XHTML, "span", { id: "matched" });
  const input = add(controls, XHTML, "input", { id: "search", placeholder: "Search: text or /regex/" });
  const reset = add(controls, XHTML, "button", { id: "reset" });
  reset.textContent = "Reset zoom";

  // The scope is cut before the function's own name.
  function fit(frame, pixels) {
    const room = Math.floor((pixels - 2 * padding) / letter);
    const { short = frame.name, scope = 0 } = frame.element.dataset;
    if (short.length <= room) return short;
    if (room < 3) return "";
    const letters = [...short];
    const own = letters.slice(Number(scope));
    if (letters.length <= room) return short;
    if (own.length < room) return "…" + letters.slice(1 - room).join("");
    return own.length === room ? own.join("") : own.slice(0, room - 1).join("") + "…";
  }

  function draw() {
    const full = svg.getBoundingClientRect().width - 2 * margin;
    for (const frame of frames) {
      const ancestor = frame !== focus && holds(frame, focus);
      const pixels = ancestor ? full : (full * frame.width) / focus.width;
      const hidden = !ancestor && (!holds(focus, frame) || pixels < 0.1);
      frame.element.classList.toggle("hidden", hidden);
      frame.element.classList.toggle("ancestor", ancestor);
      if (hidden) continue;
      const x = margin + (ancestor ? 0 : (full * (frame.start - focus.start)) / focus.width);
      frame.rect.setAttribute("x", x);
      frame.rect.setAttribute("width", pixels);
      const label = fit(frame, pixels);
      if (label && !frame.text) {
        const y = frame.rect.y.baseVal.value + frame.rect.height.baseVal.value - 4;
        frame.text = add(frame.element, svg.namespaceURI, "text", { y });
      }
      if (frame.text) {
        frame.text.setAttribute("x", x + padding);
        frame.text.textContent = label;
      }
    }
    island.setAttribute("x", margin + full - CONTROLS_WIDTH);
    reset.disabled = focus === frames[0];
  }

  // Plain text by default, since names are full of characters that mean something in a regular expression.
  function matcher(query) {
    const pattern = /^\/(.+)\/$/.exec(query);
    if (!pattern) return (name) => name.toLowerCase().includes(query.toLowerCase());
    const expression = new RegExp(pattern[1]);
    return (name) => expression.test(name);
  }

  function search() {
    group.classList.toggle("searching", input.value !== "");
    let matches = () => false;
    let complaint = "";
    try {
      if (input.value) matches = matcher(input.value);
    } catch {
      complaint = "Not a regular expression";
    }
    let share = 0;
    let countedUpTo = 0;
    for (const frame of frames.slice(1)) {
      const match = matches(frame.name) || matches(frame.element.dataset.short ?? frame.name);
      frame.element.classList.toggle("match", match);
      // A match inside another adds no samples.
      if (match && frame.index >= countedUpTo) {
        share += frame.width;
        countedUpTo = frame.end;
      }
    }
    matched.textContent = complaint || (input.value && `Matched: ${(100 * share).toFixed(2)}%`);
  }

  function zoom(frame) {
    focus = frame;
    draw();
  }

  function describe(frame) {
    const file = frame?.element.dataset.file;
    details.textContent = frame ? frame.tooltip + (file ? ` in ${file}` : "") : HINT;
  }

  const frameOf = (event) => byElement.get(event.target.parentNode);
  group.addEventListener("click", (event) => zoom(frameOf(event) ?? focus));
  group.addEventListener("mouseover", (event) => describe(frameOf(event)));
  group.addEventListener("mouseout", () => describe());
  input.addEventListener("input", search);
  reset.addEventListener("click", () => zoom(frames[0]));
  window.addEventListener("resize", draw);
  window.addEventListener("scroll", () => header.setAttribute("transform", `translate(0 ${window.scrollY})`));
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      input.value = "";
      input.blur();
      search();
      zoom(frames[0]);
    } else if (event.target !== input && (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey)))) {
      event.preventDefault();
      input.focus();
    }
  });

  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  describe();
  draw();
  // A graph taller than the window opens at its root.
  window.scrollTo(0, Math.max(0, frames[0].rect.getBoundingClientRect().bottom + margin - window.innerHeight));
})();
