// Shared by both tabs: API calls, the message line, and an SVG view with zoom, pan and drag.

export const $ = (id) => document.getElementById(id);

export function showMessage(text, isError = false) {
  $("message").textContent = text;
  $("message").classList.toggle("error", isError);
}

export const buildUrl = (path, query) => `/api/${path}?${new URLSearchParams(query)}`;
export const getJson = (path, query = {}) => parseResponse(fetch(buildUrl(path, query)));
export const postJson = (path, body) =>
  parseResponse(fetch(`/api/${path}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }));

async function parseResponse(request) {
  const response = await request;
  const body = await response.json().catch(() => ({ error: "The server failed; see review.log in the home." }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

export function getReviewerName() {
  if (!$("name").value.trim()) {
    $("name").focus();
    throw new Error("Type your name first. It is stored with what you save.");
  }
  return $("name").value;
}

// Runs one task after another, so that no edit or save overtakes the one before it.
let queue = Promise.resolve();
export const enqueueTask = (task) => (queue = queue.then(task).catch((error) => showMessage(error.message, true)));

export function appendShape(parent, tag, attributes, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

export const toRectAttributes = ({ x1, y1, x2, y2 }) => ({ x: x1, y: y1, width: Math.max(x2 - x1, 0), height: Math.max(y2 - y1, 0) });

export class View {
  constructor(svg, redraw, onDoubleClick) {
    Object.assign(this, { svg, redraw, image: appendShape(svg, "image", { preserveAspectRatio: "none" }), layer: appendShape(svg, "g", {}) });
    svg.addEventListener("wheel", (event) => this.zoom(event), { passive: false });
    svg.addEventListener("dblclick", (event) => onDoubleClick(this.getPoint(event)));
    svg.addEventListener("pointerdown", (event) =>
      this.startDrag(event, ([x, y], [x0, y0]) => this.setViewport([this.viewport[0] + x0 - x, this.viewport[1] + y0 - y, ...this.viewport.slice(2)])));
    new ResizeObserver(() => this.viewport && redraw()).observe(svg);
  }

  setViewport(viewport) {
    this.svg.setAttribute("viewBox", (this.viewport = viewport).join(" "));
  }

  setImage(url, width, height) {
    for (const [name, value] of Object.entries({ href: url, width, height })) this.image.setAttribute(name, value);
  }

  // One pixel of the screen, in image units.
  get pixelSize() {
    return 1 / (this.svg.getScreenCTM()?.a || 1);
  }

  getPoint(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    return [x, y];
  }

  zoom(event) {
    event.preventDefault();
    const [x, y] = this.getPoint(event), [left, top, width, height] = this.viewport, factor = Math.exp(event.deltaY / 500);
    this.setViewport([x + (left - x) * factor, y + (top - y) * factor, width * factor, height * factor]);
    this.redraw();
  }

  // `move` receives the current and the initial pointer position. `onStart` runs once, before the first move.
  startDrag(event, move, onStart = () => {}) {
    event.stopPropagation();
    document.activeElement.blur();
    const start = this.getPoint(event), ended = new AbortController();
    let moved = false;
    addEventListener("pointerup", () => ended.abort(), ended);
    addEventListener("pointermove", (next) => {
      if (!moved && Math.hypot(next.clientX - event.clientX, next.clientY - event.clientY) < 3) return;
      if (!moved) onStart();
      moved = true;
      move(this.getPoint(next), start);
    }, ended);
  }

  addHandle(parent, [cx, cy], name) {
    return appendShape(parent, "circle", { cx, cy, r: 5 * this.pixelSize, class: "handle", "data-handle": name });
  }

  addLabel(parent, [x, y], text) {
    appendShape(parent, "text", { x, y, "font-size": 12 * this.pixelSize }, text);
  }
}
