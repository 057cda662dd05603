// Ship labels, in the frame and from above. The server does the camera's geometry.
import { $, View, buildUrl, toRectAttributes, getJson, enqueueTask, postJson, showMessage, appendShape } from "./common.js";

const DEGREE = Math.PI / 180;
const frameView = new View($("frame"), renderView, (foot) => enqueueTask(() => addShip({ foot })));
const planView = new View($("plan"), renderView, (point) => enqueueTask(() => addShip(toPolarPosition(point))));
let frameKey, frame, labels = [], selected = 0, undoStack = [], pending;

export const isEdited = () => undoStack.length > 0;
export const confirmLeave = () => !isEdited() || confirm("Leave this frame without saving?");

export async function openTab() {
  const names = await getJson("ships/recordings");
  $("recording").replaceChildren(...names.map((name) => new Option(name, name)));
  if (!names.length) return showMessage("No recording has been ingested yet. Put one in inbox/ships.");
  await showFrame(frameKey ?? { recording: names[0], index: 0 });
}

async function showFrame(target) {
  const next = await getJson("ships/frame", target), isNew = target.recording !== frameKey?.recording || next.width !== frame.width;
  [frameKey, frame, labels, undoStack] = [target, next, next.labels, []];
  selected = Math.max(labels.findIndex((label) => label.doubtful), 0);
  frameView.setImage(buildUrl("ships/image", { ...frameKey, key: frame.key }), frame.width, frame.height);
  if (frameKey.index + 1 < frame.count) new Image().src = buildUrl("ships/image", { ...frameKey, index: frameKey.index + 1, key: frame.next_key });
  if (isNew) {
    const radius = 1.2 * Math.max(500, ...labels.map((label) => label.range_m ?? 0));
    const half = radius * Math.max(...frame.view_deg.map((side) => Math.abs(Math.sin(side * DEGREE))));
    frameView.setViewport([0, 0, frame.width, frame.height]);
    planView.setViewport([-half, -radius, 2 * half, 1.03 * radius]);
  }
  [$("recording").value, $("index").value, $("count").textContent] = [frameKey.recording, frameKey.index + 1, `of ${frame.count}`];
  $("doubtful").textContent = `Next doubtful, of ${frame.waiting} (D)`;
  $("about").textContent = [frame.source.split("/").at(-1), frame.time, frame.reviewed && `reviewed by ${frame.reviewed}`].filter(Boolean).join(" · ");
  renderView();
}

async function goToIndex(index, recording = frameKey.recording) {
  if (index === null || index < 0 || (recording === frameKey.recording && index >= frame.count) || !confirmLeave()) return;
  showMessage("");
  await showFrame({ recording, index });
}

export async function saveReview(by) {
  if (!frame) return;
  const current = frameKey, saved = await postJson("ships/save", { ...frameKey, labels, by, key: frame.key, base: frame.base, carry: $("carry").checked });
  await showFrame(current);
  showMessage(saved.carried ? `Saved, and carried to ${saved.carried} more frames.` : "Saved.");
  return { ...saved, task: "ships", partition_name: current.recording, showAgain: () => showFrame(current) };
}

export function undoEdit() {
  if (!isEdited()) return false;
  labels = undoStack.pop();
  renderView();
  return true;
}

const pushUndoState = () => undoStack.push(labels);

async function replaceLabels(next, isUndoStep = true) {
  const projected = await postJson("ships/project", { ...frameKey, labels: next });
  if (isUndoStep) pushUndoState();
  labels = projected;
  renderView();
}

function editSelected(values, isUndoStep) {
  if (labels[selected]?.kind !== "ship") return;
  return replaceLabels(labels.with(selected, { ...labels[selected], ...values(labels[selected]), edited: true }), isUndoStep);
}

// Only the newest position of a drag is projected.
function scheduleEdit(values) {
  if (!pending) enqueueTask(() => { const newest = pending; pending = null; return editSelected(newest, false); });
  pending = values;
}

function addShip(position) {
  if (!frame) return;
  selected = labels.length;
  return replaceLabels([...labels, { heading_deg: frame.pan_deg + 90, length_m: 40, beam_m: 9, height_m: 10, edited: true, ...position }]);
}

function toggleIgnored() {
  const label = labels[selected];
  if (!label) return;
  if (label.kind === "ship") return replaceLabels(labels.with(selected, { ...label, kind: "ignored" }));
  const defaults = label.range_m ? {} : { foot: [(label.x1 + label.x2) / 2, label.y2], heading_deg: frame.pan_deg + 90, length_m: 20, beam_m: 5, height_m: 5 };
  return replaceLabels(labels.with(selected, { ...label, ...defaults, kind: "ship", edited: true }));
}

const toPolarPosition = ([x, y]) => ({ range_m: Math.max(Math.hypot(x, y), 1), bearing_deg: frame.pan_deg + Math.atan2(x, -y) / DEGREE });
const toPlanPoint = ({ range_m, bearing_deg }) => [Math.sin, (a) => -Math.cos(a)].map((f) => range_m * f((bearing_deg - frame.pan_deg) * DEGREE));
const shiftPoint = (point, now, start) => point.map((value, axis) => value + now[axis] - start[axis]);

function bindDrag(view, node, index, values) {
  node.addEventListener("pointerdown", (event) => {
    selected = index;
    view.startDrag(event, (now, start) => values && scheduleEdit(() => values(now, start)), () => values && enqueueTask(pushUndoState));
    renderView();
  });
}

function renderView() {
  if (!frame) return;
  frameView.layer.replaceChildren();
  planView.layer.replaceChildren();
  appendShape(frameView.layer, "polyline", { points: frame.horizon, class: "guide faint" });
  const step = [100, 250, 500, 1000, 2500].find((metres) => metres * 8 > planView.viewport[3]) ?? 5000;
  for (let range_m = step; range_m <= 20 * step; range_m += step) {
    const arc = Array.from({ length: 21 }, (_, i) => toPlanPoint({ range_m, bearing_deg: frame.pan_deg + frame.view_deg[0] + (frame.view_deg[1] - frame.view_deg[0]) * i / 20 }));
    const group = appendShape(planView.layer, "g", { class: "grid" });
    appendShape(group, "polyline", { points: range_m === 20 * step ? [[0, 0], ...arc, [0, 0]] : arc });
    planView.addLabel(group, arc[1], `${range_m} m`);
  }
  // Small boxes go on top, so that each can be picked.
  [...labels.entries()].sort(([, a], [, b]) => b.x2 - b.x1 - a.x2 + a.x1).forEach(([index, label]) => drawLabel(label, index));
  const ship = labels[selected]?.drawn && labels[selected];
  for (const input of $("fields").querySelectorAll("input")) [input.disabled, input.value] = [!ship, ship ? ship[input.name] : ""];
  $("follows").textContent = !ship ? "" :
    `2D box ${[ship.x1, ship.y1, ship.x2, ship.y2].map(Math.round).join(", ")} · dx ${ship.drawn.distances[0].toFixed(1)} · dy ${ship.drawn.distances[1].toFixed(1)}`;
}

function drawLabel(label, index) {
  const kind = { class: `${label.kind}${label.doubtful && label.drawn ? " doubtful" : ""}${index === selected ? " selected" : ""}` };
  const group = appendShape(frameView.layer, "g", kind), outline = appendShape(group, "rect", { ...toRectAttributes(label), class: label.drawn ? "grip faint" : "grip" });
  const name = label.drawn ? `${label.mmsi ?? "no AIS"}${label.doubtful ? " ?" : ""}` : "ignored";
  frameView.addLabel(group, [label.x1, label.y2 + 14 * frameView.pixelSize], name);
  if (!label.drawn) return bindDrag(frameView, outline, index);
  const { edges, bow, foot, distances, plan } = label.drawn, centre = toPlanPoint(label);
  for (const points of edges) appendShape(group, "polyline", { points });
  appendShape(group, "polygon", { points: bow, class: "bow" });
  appendShape(group, "polyline", { points: [foot, [foot[0], foot[1] - distances[1]]], class: "guide" });
  bindDrag(frameView, outline, index, (now, start) => ({ foot: shiftPoint(foot, now, start) }));

  const planGroup = appendShape(planView.layer, "g", kind);
  const move = (now, start) => toPolarPosition(shiftPoint(centre, now, start));
  bindDrag(planView, appendShape(planGroup, "circle", { cx: centre[0], cy: centre[1], r: 9 * planView.pixelSize, class: "grip", "stroke-opacity": 0 }), index, move);
  bindDrag(planView, appendShape(planGroup, "polygon", { points: plan, class: "grip" }), index, move);
  planView.addLabel(planGroup, [centre[0] + 8 * planView.pixelSize, centre[1] + 20 * planView.pixelSize], name);
  if (index !== selected) return;

  const getDistance = ([x, y]) => Math.max(Math.hypot(x - centre[0], y - centre[1]), 0.5);
  // Handles stand clear of the hull, which from above may be only a few pixels long.
  const offsetPoint = (point, pixels) => point.map((value, axis) => value + (value - centre[axis]) * pixels * planView.pixelSize / getDistance(point));
  const resizeByDrag = (size, now, start) => Math.max(size + 2 * (getDistance(now) - getDistance(start)), 1);
  bindDrag(planView, planView.addHandle(planGroup, offsetPoint(plan[0], 14), "bow"), index, (now, start) => ({
    length_m: resizeByDrag(label.length_m, now, start),
    heading_deg: frame.pan_deg + Math.atan2(now[0] - centre[0], centre[1] - now[1]) / DEGREE,
  }));
  const side = [0, 1].map((axis) => centre[axis] + (plan[2][axis] - plan[3][axis]) / 2);
  bindDrag(planView, planView.addHandle(planGroup, offsetPoint(side, 14), "beam"), index, (now, start) => ({ beam_m: resizeByDrag(label.beam_m, now, start) }));
  bindDrag(frameView, frameView.addHandle(group, [foot[0], label.y1 - 7 * frameView.pixelSize], "top"), index, (now, start) => ({
    height_m: Math.max(label.height_m * (1 + (start[1] - now[1]) / Math.max(foot[1] - label.y1, 1)), 0.5),
  }));
}

export function getKeyAction(key, shift) {
  if (!frame) return;
  const stepSize = shift ? 5 : 1, createMoveAction = (x, y) => () => editSelected(({ drawn }) => ({ foot: [drawn.foot[0] + x * stepSize, drawn.foot[1] + y * stepSize] }));
  const createTurnAction = (degrees) => () => editSelected((ship) => ({ heading_deg: ship.heading_deg + degrees }));
  const createResizeAction = (name) => () => editSelected((ship) => ({ [name]: ship[name] * (shift ? 1 / 1.03 : 1.03) }));
  const removeSelected = () => labels[selected] && replaceLabels(labels.toSpliced(selected, 1));
  const [left, top, width, height] = frameView.viewport;
  return {
    n: () => goToIndex(frameKey.index + 1), p: () => goToIndex(frameKey.index - 1), d: () => goToIndex(frame.next_doubtful),
    " ": () => { selected = (selected + (shift ? labels.length - 1 : 1)) % (labels.length || 1); renderView(); },
    arrowleft: createMoveAction(-1, 0), arrowright: createMoveAction(1, 0), arrowup: createMoveAction(0, -0.25), arrowdown: createMoveAction(0, 0.25),
    q: createTurnAction(-2 * stepSize), e: createTurnAction(2 * stepSize), r: createTurnAction(180), l: createResizeAction("length_m"), b: createResizeAction("beam_m"), h: createResizeAction("height_m"),
    a: () => addShip({ foot: [left + width / 2, top + height * 0.7] }), i: toggleIgnored, delete: removeSelected, backspace: removeSelected,
  }[key];
}

for (const [id, key] of Object.entries({ next: "n", previous: "p", doubtful: "d", add: "a", remove: "delete", ignore: "i" }))
  $(id).onclick = () => enqueueTask(() => getKeyAction(key)?.());
$("index").onchange = ({ target: { value } }) => enqueueTask(() => goToIndex(value - 1));
$("recording").onchange = ({ target }) => { const recording = target.value; target.blur(); enqueueTask(() => goToIndex(0, recording)); };
$("fields").onchange = ({ target: { name, value } }) => enqueueTask(() => editSelected(() => ({ [name]: Number(value) })));
