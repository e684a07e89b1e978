
"use strict";
// Everything from the report goes in as a text node. Nothing here parses markup.

const ROWS_AT_ONCE = 50, CARDS_AT_ONCE = 24, HOLDERS_SHOWN = 5;
const RANKS = { error: 0, warning: 1, info: 2, no: 0, unknown: 1, "attesting-only": 2, "as-is": 3 };
const ID_NAMES = { meerkat: "Content id", meta: "Raw-bytes id" };
const COLUMNS = {
  findings: "severity code known target session member time blob place message fix save",
  sessions: "fork target session member reason",
  previews: "target blob ids type size thumbnail remark",
};
const filters = document.getElementById("filters");
const grouped = (number) => number.toLocaleString("en");
const compare = (one, other) => (one < other ? -1 : one > other ? 1 : 0);
const toSeconds = (time) => time?.replace(/\.\d+/, "");
const imageKey = (row) => `${row.blob} ${row.target}`;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}
const chip = (name) => element("span", `chip ${name}`, name);
const code = (text) => element("code", "", text);
const advice = (text) => (/^(blobkit|rkat|meta_gateway) /.test(text) ? code(text) : text);
const tableRow = (...cells) => element("tr", "", ...cells.map((cell) => element("td", "", ...[cell].flat())));

async function unpacked(name, packs) {
  const columns = COLUMNS[name].split(" "), rows = [];
  for (const pack of packs[name]) {
    const text = atob(pack), bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    for (const values of await new Response(stream).json()) {
      const row = {};
      columns.forEach((column, at) => (row[column] = values[at]));
      rows.push(row);
    }
  }
  return rows;
}

// Calls `sort` with the column's number, and 1 or -1, when its heading is pressed.
function onSort(section, sort) {
  const heads = [...section.querySelectorAll("thead th")];
  heads.forEach((head, column) => head.addEventListener("click", () => {
    const isAscending = head.ariaSort !== "ascending";
    heads.forEach((each) => (each.ariaSort = null));
    head.ariaSort = isAscending ? "ascending" : "descending";
    sort(column, isAscending ? 1 : -1);
  }));
}

// Gives the function that shows some rows in a section, a page at a time.
function pagedList(id, draw, atOnce, remark) {
  const section = document.getElementById(id), body = section.querySelector(".rows");
  const more = section.querySelector(".more");
  let rows = [];
  function extend() {
    body.append(...rows.slice(body.children.length, body.children.length + atOnce).map(draw));
    more.hidden = body.children.length === rows.length;
    section.querySelector("small").textContent = `${grouped(body.children.length)} of ${grouped(rows.length)}${remark}`;
  }
  more.addEventListener("click", extend);
  return (wanted) => {
    rows = wanted;
    body.replaceChildren();
    extend();
  };
}

function sortedTable(id, rows, columns, draw, refresh) {
  const section = document.getElementById(id), left = section.dataset.total - rows.length;
  onSort(section, (column, direction) => {
    const name = columns[column], key = column ? (row) => row[name] ?? "" : (row) => RANKS[row[name]];
    rows.sort((one, other) => direction * compare(key(one), key(other)));
    refresh();
  });
  return pagedList(id, draw, ROWS_AT_ONCE, left ? `. ${grouped(left)} more did not fit in the page: --json has all` : "");
}

function findingRow(row) {
  const details = [
    row.message,
    (row.place || row.time) && element("p", "quiet", [row.place, toSeconds(row.time)].filter(Boolean).join(", ")),
    row.fix && element("p", "", advice(row.fix)),
  ];
  return tableRow([chip(row.severity), row.known && chip("known")], row.code, row.target, row.member, details);
}

function sessionRow(row) {
  return tableRow(chip(row.fork), row.target, row.member, code(row.session), row.reason);
}

function picture(findings, preview) {
  if (preview?.thumbnail) {
    const source = `data:image/jpeg;base64,${preview.thumbnail}`;
    return Object.assign(element("img", "picture"), { src: source, alt: `Thumbnail of ${preview.blob.slice(0, 15)}` });
  }
  const most = document.querySelector(".cards").dataset.most;
  const why = !findings[0].save ? "It is missing, damaged or unreadable" : preview ? preview.remark : `Only the first ${most} get one`;
  return element("div", "picture quiet", why ? `No thumbnail. ${why[0].toUpperCase()}${why.slice(1)}` : "No thumbnail");
}

function imageCard(findings, preview) {
  const [first] = findings, facts = element("dl", "");
  const add = (name, ...values) => facts.append(element("dt", "", name), element("dd", "", ...values));
  const distinct = (column) => [...new Set(findings.map((row) => row[column]).filter(Boolean))];
  add("Id", code(first.blob));
  for (const [recipe, name] of Object.entries(ID_NAMES)) {
    if (preview?.ids[recipe] && preview.ids[recipe] !== first.blob) add(name, code(preview.ids[recipe]));
  }
  if (preview?.type) add("Stored as", `${preview.type}, ${grouped(preview.size)} bytes`);
  add("In", first.target);
  const holder = (row) => [row.member, row.session, row.place, toSeconds(row.time)].filter(Boolean).join(", ");
  const holders = [...new Set(findings.map(holder).filter(Boolean))];
  holders.slice(0, HOLDERS_SHOWN).forEach((each) => add("Held by", each));
  if (holders.length > HOLDERS_SHOWN) add("", `and ${grouped(holders.length - HOLDERS_SHOWN)} more: search for its id`);
  distinct("fix").forEach((fix) => add("Next", advice(fix)));
  if (first.save) add("Save", code(first.save));
  const title = element("div", "", chip(first.severity), " ", element("strong", "", distinct("code").join(", ")));
  return element("article", "card", picture(findings, preview), element("div", "", title, facts));
}

function byImage(findings) {
  const images = new Map();
  for (const row of findings) {
    if (!row.blob) continue;
    const key = imageKey(row);
    if (images.has(key)) images.get(key).push(row);
    else images.set(key, [row]);
  }
  return [...images.values()];
}

function sortableFleet() {
  const section = document.getElementById("fleet"), body = section.querySelector("tbody");
  onSort(section, (column, direction) => {
    const key = (row) => (column ? Number(row.cells[column].dataset.value) : row.cells[0].textContent);
    body.append(...[...body.rows].sort((one, other) => direction * compare(key(one), key(other))));
  });
}

async function main() {
  sortableFleet();
  const packs = JSON.parse(document.getElementById("packs").textContent);
  const [findings, sessions, shown] = await Promise.all(Object.keys(COLUMNS).map((name) => unpacked(name, packs)));
  const previews = new Map(shown.map((row) => [imageKey(row), row]));
  for (const name of ["target", "code"]) {
    const values = new Set([...findings, ...sessions].map((row) => row[name]).filter(Boolean));
    [...values].sort().forEach((value) => filters.elements[name].add(new Option(value, value)));
  }

  const drawCard = (own) => imageCard(own, previews.get(imageKey(own[0])));
  const showImages = pagedList("images", drawCard, CARDS_AT_ONCE, "");
  const showFindings = sortedTable("findings", findings, "severity code target member message".split(" "), findingRow, refresh);
  const showSessions = sortedTable("sessions", sessions, "fork target member session reason".split(" "), sessionRow, refresh);

  function refresh() {
    const wanted = Object.fromEntries(new FormData(filters)), { severity } = filters.elements;
    const words = wanted.words.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (row) => (row.text ??= [
      row.code, row.fork, row.target, row.session, row.member, row.blob, row.message, row.reason,
      ...Object.values(previews.get(imageKey(row))?.ids ?? {}),
    ].join(" ").toLowerCase());
    const matches = (row) => (!wanted.target || row.target === wanted.target) && words.every((word) => text(row).includes(word));
    const isOfKind = (row) => (wanted.code ? row.code === wanted.code : severity.value.includes(row.severity));
    const found = findings.filter((row) => isOfKind(row) && !(wanted.fresh && row.known) && matches(row));
    severity.disabled = Boolean(wanted.code);
    showImages(byImage(found));
    showFindings(found);
    showSessions(sessions.filter(matches));
  }
  filters.addEventListener("change", (event) => event.target.name === "words" || refresh());
  filters.elements.words.addEventListener("input", refresh);
  filters.addEventListener("submit", (event) => event.preventDefault());
  refresh();
  document.body.dataset.ready = "true";
}

main();
