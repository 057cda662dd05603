// Draft readings: the queue, and one photo with its marks and waterline.
import { $, View, buildUrl, toRectAttributes, getJson, enqueueTask, postJson, showMessage, appendShape } from "./common.js";

const view = new View($("photo"), renderView, (point) => enqueueTask(() => addMark(point)));
let entries = [], currentIndex = 0, photo, review, selected = -1, undoStack = [];

export const isEdited = () => undoStack.length > 0;
export const confirmLeave = () => !isEdited() || confirm("Leave this photo without saving?");

const getItemKey = (index) => ({ visit: entries[index].visit, source: entries[index].source });
const formatReading = (entry) => (entry.status === "ok" ? `${entry.draft_m.toFixed(3)} ± ${entry.uncertainty_m.toFixed(3)} m` : "refused");

export async function openTab() {
  entries = [];
  await fetchNextPage();
  if (entries.length) await showPhoto(0);
  else showMessage("No draft has been read yet. Put a visit in inbox/draft.");
}

async function fetchNextPage() {
  entries.push(...(await getJson("drafts/queue", { start: entries.length })).entries);
}

function renderQueue() {
  $("queue").replaceChildren(...entries.map((entry, index) => {
    const button = document.createElement("button");
    button.textContent = `${entry.source.split("/").slice(2).join("/")}\n${formatReading(entry)}${entry.reviewed ? ", reviewed" : ""}`;
    button.className = entry.reviewed ? "reviewed" : entry.status === "ok" && entry.doubtful ? "doubtful" : entry.status;
    button.setAttribute("aria-current", index === currentIndex);
    button.onclick = () => enqueueTask(() => goToIndex(index));
    return button;
  }));
  $("queue").children[currentIndex]?.scrollIntoView({ block: "nearest" });
}

async function showPhoto(index) {
  [currentIndex, photo, undoStack] = [index, null, []];
  renderQueue();
  view.layer.replaceChildren();
  photo = await getJson("drafts/photo", getItemKey(index));
  [review, selected, entries[index].reviewed] = [photo.review, -1, photo.reviewed];
  view.setImage(buildUrl("drafts/image", { ...getItemKey(index), key: photo.key }), photo.width, photo.height);
  view.setViewport([0, 0, photo.width, photo.height]);
  $("machine").textContent = `Machine: ${formatReading(photo)}`;
  $("measured").textContent = [photo.reason, photo.is_clip && "This is a clip's first frame.", photo.reviewed && `Reviewed by ${photo.reviewed}.`].filter(Boolean).join(" · ");
  $("accept").disabled = photo.status !== "ok";
  renderQueue();
  renderView();
}

async function goToIndex(index) {
  if (index === entries.length) await fetchNextPage();
  if (entries[index] && confirmLeave()) await showPhoto(index);
}

export async function saveReview(by) {
  if (!photo) return;
  const current = currentIndex, saved = await postJson("drafts/save", { ...review, ...getItemKey(current), by, key: photo.key, base: photo.base });
  [entries[current].reviewed, undoStack] = [by, []];
  await showPhoto(Math.min(current + 1, entries.length - 1));
  showMessage("Saved.");
  return { ...saved, task: "draft", partition_name: entries[current].visit, showAgain: () => showPhoto(current) };
}

export function undoEdit() {
  if (!isEdited()) return false;
  review = undoStack.pop();
  renderView();
  return true;
}

const pushUndoState = () => undoStack.push(review);

function applyEdit(values) {
  review = { ...review, ...values, teaches: true };
  renderView();
  const submitted = review;
  enqueueTask(async () => {
    if (submitted !== review) return;
    const { draft_m, reason } = await postJson("drafts/measure", submitted);
    if (submitted !== review) return;
    review = { ...review, draft_m: draft_m ?? null };
    $("measured").textContent = reason ? `Type the draft, since ${reason}.` : "Measured from these marks and this waterline.";
    renderView();
  });
}

function addMark([x, y]) {
  if (!photo || photo.is_clip) return;
  const { x1, y1, x2, y2 } = review.marks[0] ?? { x1: 0, y1: 0, x2: 20 * view.pixelSize, y2: 30 * view.pixelSize };
  const [halfWidth, halfHeight] = [(x2 - x1) / 2, (y2 - y1) / 2];
  pushUndoState();
  selected = review.marks.length;
  applyEdit({ marks: [...review.marks, { character: "8", x1: x - halfWidth, y1: y - halfHeight, x2: x + halfWidth, y2: y + halfHeight }] });
}

function bindDrag(node, values, mark = -1) {
  node.addEventListener("pointerdown", (event) => {
    selected = mark;
    view.startDrag(event, (now, start) => applyEdit(values(now[0] - start[0], now[1] - start[1])), pushUndoState);
    renderView();
  });
}

function renderView() {
  if (!photo) return;
  const { marks, waterline } = review;
  view.layer.replaceChildren();
  [$("value").value, $("teaches").checked] = [review.draft_m ?? "", review.teaches];
  const water = appendShape(view.layer, "g", { class: "guide" });
  appendShape(water, "polyline", { points: waterline });
  bindDrag(appendShape(water, "polyline", { points: waterline, class: "wide" }), (_, dy) => ({ waterline: waterline.map(([x, y]) => [x, y + dy]) }));
  waterline.forEach(([x, y], index) => bindDrag(view.addHandle(water, [x, y], "water"), (_, dy) => ({ waterline: waterline.with(index, [x, y + dy]) })));
  marks.forEach((mark, index) => {
    const group = appendShape(view.layer, "g", { class: index === selected ? "mark selected" : "mark" });
    const moveCorners = (...corners) => (dx, dy) =>
      ({ marks: marks.with(index, Object.assign({ ...mark }, ...corners.map((n) => ({ [`x${n}`]: mark[`x${n}`] + dx, [`y${n}`]: mark[`y${n}`] + dy })))) });
    bindDrag(appendShape(group, "rect", { ...toRectAttributes(mark), class: "grip" }), moveCorners(1, 2), index);
    view.addLabel(group, [mark.x1, mark.y1 - 3 * view.pixelSize], mark.character);
    for (const n of index === selected ? [1, 2] : []) bindDrag(view.addHandle(group, [mark[`x${n}`], mark[`y${n}`]], "corner"), moveCorners(n), index);
  });
}

export function getKeyAction(key) {
  const createEditAction = (values) => () => { pushUndoState(); applyEdit(values()); };
  if (key === "n" || key === "p") return () => goToIndex(currentIndex + (key === "n" ? 1 : -1));
  if (!photo) return;
  if (key === "arrowup" || key === "arrowdown")
    return createEditAction(() => ({ waterline: review.waterline.map(([x, y]) => [x, y + view.pixelSize * (key === "arrowup" ? -1 : 1)]) }));
  if (!review.marks[selected]) return;
  if (/^[0-9mivxl]$/.test(key)) return createEditAction(() => ({ marks: review.marks.with(selected, { ...review.marks[selected], character: key.toUpperCase() }) }));
  if (key === "delete" || key === "backspace") return createEditAction(() => ({ marks: review.marks.toSpliced(selected, 1) }));
}

const setFields = (values) => enqueueTask(() => { if (photo) { pushUndoState(); review = { ...review, ...values }; renderView(); } });
$("value").onchange = ({ target }) => setFields({ draft_m: target.value === "" ? null : Number(target.value) });
$("teaches").onchange = ({ target }) => setFields({ teaches: target.checked });
$("accept").onclick = () => { setFields({ draft_m: photo?.draft_m }); $("save").click(); };
