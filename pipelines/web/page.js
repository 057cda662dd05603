// The two tabs, and what they share: saving, undoing and the keyboard.
import * as drafts from "./drafts.js";
import * as ships from "./ships.js";
import { $, enqueueTask, postJson, getReviewerName, showMessage } from "./common.js";

const tabs = { ships, drafts }, saves = [];
let tab;

async function openTab(name) {
  if (tab && !tab.confirmLeave()) return;
  for (const other in tabs) {
    $(other).hidden = other !== name;
    $(`show-${other}`).setAttribute("aria-current", other === name);
  }
  history.replaceState(null, "", `#${name}`);
  showMessage("");
  await (tab = tabs[name]).openTab();
}

async function saveReview() {
  const saved = await tab.saveReview(getReviewerName());
  if (saved) saves.push({ ...saved, tab });
}

// Unsaved edits first, and then this page's saves, newest first.
async function undoEdit() {
  if (await tab.undoEdit()) return;
  const last = saves.at(-1);
  if (last?.tab !== tab) return showMessage("Nothing to undo.");
  const by = getReviewerName();
  saves.pop();
  await postJson("undo", { task: last.task, partition_name: last.partition_name, number: last.number, by });
  await last.showAgain();
  showMessage("The save is undone.");
}

$("name").value = localStorage.reviewer ?? "";
$("name").oninput = () => (localStorage.reviewer = $("name").value);
$("save").onclick = () => enqueueTask(saveReview);
$("undo").onclick = () => enqueueTask(undoEdit);
for (const name in tabs) $(`show-${name}`).onclick = () => enqueueTask(() => openTab(name));
addEventListener("click", (event) => event.detail && event.target.closest("button, [type=checkbox]")?.blur());
addEventListener("beforeunload", (event) => tab.isEdited() && event.preventDefault());
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target.matches("input, select, button")) {
    if (key === "enter" && event.target.matches("input")) event.target.blur();
    return;
  }
  const withControl = event.ctrlKey || event.metaKey;
  const action = withControl ? { z: undoEdit, s: saveReview }[key] : key === "enter" ? saveReview : !event.altKey && tab.getKeyAction(key, event.shiftKey);
  if (action) {
    event.preventDefault();
    enqueueTask(action);
  }
});
enqueueTask(() => openTab(location.hash === "#drafts" ? "drafts" : "ships"));
