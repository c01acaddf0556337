"use strict";
// Each mark is stored under its own key, so that two open pages never overwrite each other's.
const PREFIX = "mvstride mark ";
const find = (selector, root = document) => root.querySelector(selector);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const pairs = new Map(findAll(".pair").map((element) => [element, JSON.parse(element.dataset.pair)]));
const marks = new Map();
let unsaved = false;

function setMark(key, mark) {
  const empty = !mark.verdict && !mark.note;
  if (empty) marks.delete(key);
  else marks.set(key, mark);
  try {
    if (empty) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, JSON.stringify(mark));
  } catch {
    unsaved = true;
    find("#status").value = "This browser keeps no marks: save them before you leave.";
  }
}

function change(element, fields) {
  const { key, id, step, task, question, answer } = pairs.get(element);
  setMark(key, { key, id, step, task, question, answer, verdict: null, note: "", ...marks.get(key), ...fields });
  refresh();
}

function refresh() {
  const counts = { right: 0, wrong: 0 };
  for (const [element, { key }] of pairs) {
    const { verdict, note } = marks.get(key) ?? {};
    element.dataset.verdict = verdict ?? "";
    if (verdict) counts[verdict] += 1;
    for (const button of findAll("button", element)) button.ariaPressed = button.value === verdict;
    if (find("input", element).value !== (note ?? "")) find("input", element).value = note ?? "";
  }
  find("#tally").value = `${counts.right} right, ${counts.wrong} wrong, of ${pairs.size} pairs`;
}

// Draw the boxes that a pair's own words state.
function drawBoxes(element) {
  const layers = findAll(".stated", element.closest("article"));
  for (const layer of layers) layer.replaceChildren();
  for (const [slot, x, y, x2, y2] of pairs.get(element).boxes) {
    const box = document.createElementNS("http://www.w3.org/2000/svg", "rect");
    for (const [name, value] of Object.entries({ x, y, width: x2 - x, height: y2 - y })) box.setAttribute(name, value);
    layers[slot].append(box);
  }
}

for (const [element, { key }] of pairs) {
  try {
    const stored = localStorage.getItem(PREFIX + key);
    if (stored) marks.set(key, JSON.parse(stored));
  } catch {} // setMark says so at the first mark.
  for (const button of findAll("button", element)) {
    button.onclick = () => change(element, { verdict: element.dataset.verdict === button.value ? null : button.value });
  }
  find("input", element).oninput = (event) => change(element, { note: event.target.value });
  for (const event of ["mouseenter", "focusin"]) element.addEventListener(event, () => drawBoxes(element));
  element.onmouseleave = () => drawBoxes(find(".main", element.closest("article")));
}

find("#filter").onchange = ({ target: { value } }) => {
  const wanted = { unmarked: '.main[data-verdict=""]', wrong: "[data-verdict=wrong]" }[value] ?? ".main";
  for (const article of findAll("article")) article.hidden = !find(wanted, article);
};

find("#save").onclick = () => {
  const text = JSON.stringify({ format: 1, marks: [...marks.values()] }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "marks.json" }).click();
  unsaved = false;
  find("#status").value = `Saved ${marks.size} marks.`;
};

find("#open").onclick = () => find("#file").click();
find("#file").onchange = async ({ target }) => {
  try {
    const file = JSON.parse(await target.files[0].text());
    const valid = (mark) => typeof mark.key === "string" && ["right", "wrong", null].includes(mark.verdict);
    if (file.format !== 1 || !file.marks.every(valid)) throw new Error();
    // What is already marked here stays as it is.
    const fresh = file.marks.filter((mark) => !marks.has(mark.key));
    for (const mark of fresh) setMark(mark.key, mark);
    find("#status").value = `Added ${fresh.length} of the file's ${file.marks.length} marks.`;
    refresh();
  } catch {
    find("#status").value = "That is not a file of saved marks.";
  }
  target.value = "";
};

window.onbeforeunload = (event) => { if (unsaved) event.preventDefault(); };
findAll(".main").forEach(drawBoxes);
refresh();
