"use strict";

const UNITS = { k: 1024, MiB: 2 ** 20, GiB: 2 ** 30, ms: 0.001, min: 60, h: 3600 };
const words = new Intl.Collator("en", { numeric: true });

// What "~1.5 min" or "8k" amounts to. Null for a blank, or a word such as "crashed".
function amount(text) {
  const match = /^~?([-+]?[\d,]*\.?\d+(?:e[-+]\d+)?) ?([A-Za-z]*)/.exec(text);
  return match && Number(match[1].replaceAll(",", "")) * (UNITS[match[2]] ?? 1);
}

function sortBy(header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const isWordy = header.classList.contains("words");
  const body = header.closest("table").tBodies[0];
  const keyed = Array.from(body.rows, (row) => {
    const text = row.cells[header.cellIndex].textContent;
    return { row, key: isWordy ? text || null : amount(text) };
  });
  keyed.sort((a, b) => {
    // Rows with nothing to sort by stay last, whichever the direction.
    if (a.key === null || b.key === null) return (a.key === null) - (b.key === null);
    return sign * (isWordy ? words.compare(a.key, b.key) : a.key - b.key);
  });
  body.append(...keyed.map(({ row }) => row));
}

for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => sortBy(header));
}

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
