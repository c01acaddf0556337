// The page: it shows the marks of marks.js, and filters the records.
const find = (selector, root = document) => root.querySelector(selector);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const pairs = new Map(findAll(".pair").map((element) => [element, JSON.parse(element.dataset.pair)]));
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
let unsaved = false;

function say(text) {
  const warning = unsaved ? " This browser cannot keep the marks: save them before you leave." : "";
  find("#status").value = (text + warning).trim();
}

function change(element, fields) {
  const { key, id, step, task, question, answer } = pairs.get(element);
  const blank = { key, id, step, task, question, answer, verdict: null, note: "" };
  const dataset = find("h1").textContent;
  unsaved = !writeMark({ ...blank, dataset, ...readMark(key), ...fields, time: new Date().toISOString() }) || unsaved;
  if (unsaved) say("");
  refresh();
}

const isChosen = ({ dataset }) => ["level", "type"].every((name) => ["", dataset[name]].includes(find("#" + name).value));

function refresh() {
  for (const [element, { key }] of pairs) {
    const { verdict, note = "", earlier = [] } = readMark(key) ?? {};
    element.dataset.verdict = verdict ?? "";
    for (const button of findAll("button", element)) button.ariaPressed = button.value === verdict;
    if (find("input", element).value !== note) find("input", element).value = note;
    const versions = earlier.map((old) => [old.verdict, old.note && `“${old.note}”`].filter(Boolean).join(", "));
    Object.assign(find(".earlier", element), { hidden: !versions.length, textContent: `Earlier: ${versions.join("; ")}` });
  }
  const chosen = findAll("article").filter(isChosen);
  const count = (selector) => chosen.flatMap((article) => findAll(selector, article)).length;
  find("#left").value = `${count('.main[data-verdict=""]')} of ${plural(chosen.length, "record")} left`;
  find("#tally").value = `${count("[data-verdict=right]")} right, ${count("[data-verdict=wrong]")} wrong`;
}

// A new mark does not run this: its record stays in view, so that a note can follow the verdict.
function filter() {
  const wanted = { unmarked: '.main[data-verdict=""]', wrong: "[data-verdict=wrong]" }[find("#filter").value] ?? ".main";
  for (const article of findAll("article")) article.hidden = !isChosen(article) || !find(wanted, article);
  find("#none").hidden = Boolean(find("article:not([hidden])"));
  refresh();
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

for (const element of pairs.keys()) {
  for (const button of findAll("button", element)) {
    button.onclick = () => change(element, { verdict: element.dataset.verdict === button.value ? null : button.value });
  }
  find("input", element).oninput = (event) => change(element, { note: event.target.value });
  for (const event of ["mouseenter", "focusin"]) element.addEventListener(event, () => drawBoxes(element));
  element.onmouseleave = () => drawBoxes(find(".main", element.closest("article")));
}
for (const select of findAll("select")) select.onchange = filter;

function ofOtherPages(marks) {
  const here = new Set([...pairs.values()].map(({ key }) => key));
  const count = marks.filter(({ key }) => !here.has(key)).length;
  return count ? `, ${count} of them from other pages` : "";
}

find("#save").onclick = () => {
  const marks = allMarks();
  const href = URL.createObjectURL(new Blob([JSON.stringify({ format: 1, marks }, null, 1)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "marks.json" }).click();
  unsaved = false;
  say(`Saved ${plural(marks.length, "mark")}${ofOtherPages(marks)}.`);
};

find("#open").onclick = () => find("#file").click();
find("#file").onchange = async ({ target }) => {
  const marks = parseMarks(await target.files[0].text());
  target.value = "";
  if (!marks) return say("That is not a file of saved marks.");
  let differing = 0;
  for (const mark of marks) {
    const known = readMark(mark.key);
    const both = known ? merged(known, mark) : mark;
    if (known && (both.earlier ?? []).length > (known.earlier ?? []).length) differing += 1;
    unsaved = !writeMark(both) || unsaved;
  }
  const conflicts = differing ? ` ${differing} differed from this browser's: the newer stands, with the other below it.` : "";
  say(`Loaded ${plural(marks.length, "mark")}${ofOtherPages(marks)}.${conflicts}`);
  refresh();
};

window.onbeforeunload = (event) => { if (unsaved) event.preventDefault(); };
// The images stay in view just below the header, whose height depends on the window.
new ResizeObserver(([{ target }]) => document.body.style.setProperty("--header", `${target.offsetHeight}px`)).observe(find("header"));
findAll(".main").forEach(drawBoxes);
storageReady.then(() => {
  // Another tab has changed a mark, perhaps while this one was asleep.
  for (const event of ["storage", "pageshow", "focus"]) window.addEventListener(event, refresh);
  refresh();
  document.body.inert = false;
});
