"use strict";
// The marks. The browser's storage is their only copy, and each is read just before it is changed, so that
// pages and tabs never write back something stale.
const PREFIX = "mvstride mark ";
const refused = new Map(); // What the storage would not take, as when it is full or switched off.

// A file that touches localStorage before Chromium has registered its loading gets an empty storage, whose
// writes are silently dropped. The browser answers a query about locks only after that.
const storageReady = Promise.allSettled([navigator.locks?.query()]);

function readMark(key) {
  if (refused.has(key)) return refused.get(key);
  try {
    return JSON.parse(localStorage.getItem(PREFIX + key));
  } catch {
    return null;
  }
}

// Returns whether the mark will outlive this page.
function writeMark(mark) {
  const isEmpty = !mark.verdict && !mark.note && !mark.earlier;
  try {
    if (isEmpty) localStorage.removeItem(PREFIX + mark.key);
    else localStorage.setItem(PREFIX + mark.key, JSON.stringify(mark));
    refused.delete(mark.key);
    return true;
  } catch {
    refused.set(mark.key, isEmpty ? null : mark);
    return false;
  }
}

// Those of every page, oldest first.
function allMarks() {
  const keys = new Set(refused.keys());
  try {
    for (const name of Object.keys(localStorage)) if (name.startsWith(PREFIX)) keys.add(name.slice(PREFIX.length));
  } catch {} // Then `refused` has them all.
  return [...keys].sort().map(readMark).filter(Boolean).sort((a, b) => timeOf(a) - timeOf(b));
}

// A mark with no time is older than any that has one.
const timeOf = (mark) => Date.parse(mark.time) || 0;

// Two versions of one pair's mark. The newer stands, or `known` on a tie, and takes from the other what it
// lacks. Whatever it contradicts is kept in `earlier`.
function merged(known, loaded) {
  const [newer, older] = timeOf(loaded) > timeOf(known) ? [loaded, known] : [known, loaded];
  const mark = { ...older, ...newer, verdict: newer.verdict ?? older.verdict, note: newer.note || older.note };
  const kept = [mark];
  for (const { verdict, note, time } of [older, ...(newer.earlier ?? []), ...(older.earlier ?? [])]) {
    const covers = (other) => [null, other.verdict].includes(verdict) && other.note.includes(note);
    if (!kept.some(covers)) kept.push({ verdict, note, time });
  }
  return { ...mark, earlier: kept.length > 1 ? kept.slice(1) : undefined };
}

// The marks in a saved file's text, or null if it is anything else.
function parseMarks(text) {
  const isVersion = ({ verdict, note }) => ["right", "wrong", null].includes(verdict) && typeof note === "string";
  const isMark = (mark) => typeof mark.key === "string" && [mark, ...(mark.earlier ?? [])].every(isVersion);
  try {
    const file = JSON.parse(text);
    const marks = file.marks.map((mark) => ({ ...mark, verdict: mark.verdict ?? null, note: mark.note ?? "" }));
    return file.format === 1 && marks.every(isMark) ? marks : null;
  } catch {
    return null;
  }
}
