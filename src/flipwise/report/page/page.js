"use strict";
// The question browser. Model text only ever enters the page as text nodes.
const PAGE_SIZE = 50;
const CELLS = { lost: "▼ lost", gained: "▲ gained", both_right: "both right", both_wrong: "both wrong" };
const FILTERS = {
  cell: (question) => [question.cell],
  outcome: (question) => question.sides.at(-1).map((answer) => answer.outcome),
  subject: (question) => [question.subject],
};
const byId = (id) => document.getElementById(id);
let questions = [];
let matching = [];

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

const visible = (text) =>
  text.replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
const linkTo = (question) => `#q=${encodeURIComponent(question.id)}`;
const reading = (answer) => (!answer ? "not asked" : answer.extracted ? visible(answer.extracted).slice(0, 16) : answer.outcome);

function markedText(text, divergence, token) {
  if (!divergence) return element("pre", {}, visible(text) || "(no text)");
  // The answers may part inside a token, so find where that token starts.
  const characters = [...text];
  const length = [...token].length;
  let start = divergence.character;
  for (let back = 0; back <= Math.min(length, divergence.character); back++) {
    const at = divergence.character - back;
    if (characters.slice(at, at + length).join("") === token) start = at;
  }
  const end = Math.max(start + length, divergence.character + 1);
  const part = (from, to) => visible(characters.slice(from, to).join(""));
  return element("pre", {}, part(0, start), element("mark", {}, part(start, end) || "(ends)"), part(end));
}

function candidateTable(branch, lead) {
  const row = (tag, text, number) => element("tr", {}, element(tag, {}, text), element(tag, { className: "number" }, number));
  const rows = branch.candidates.map(([token, logprob]) =>
    row("td", element("code", {}, visible(JSON.stringify(token)), token === branch.token && " ← taken"), logprob.toFixed(2)));
  return rows.length > 0 && element("table", {}, row("th", `candidates there${lead ? `; lead ${lead}` : ""}`, "logprob"), ...rows);
}

function side(question, index) {
  const answers = question.sides[index];
  const name = question.sides.length === 1 ? "Answer" : ["Baseline", "Candidate"][index];
  const body = element("div", {});
  const show = (chosen) => {
    const answer = answers[chosen];
    const divergence = chosen === 0 && question.divergence;
    const branch = divergence && divergence[name.toLowerCase()];
    const read = answer.extracted ? `; the scorer read ${visible(answer.extracted)}` : "";
    body.replaceChildren(element("div", {},
      element("p", { className: "quiet" }, answer.outcome + read),
      markedText(answer.text, divergence, branch && branch.token),
      branch && candidateTable(branch, divergence.leads[index])));
  };
  const options = answers.map((answer) => element("option", {}, `pass ${answer.number}: ${answer.outcome}`));
  const passes = answers.length > 1 && element("select", { ariaLabel: "Pass", onchange: () => show(passes.selectedIndex) }, ...options);
  if (answers.length) show(0);
  return element("div", {}, element("h3", {}, name, passes), body);
}

function detail(question) {
  const divergence = question.divergence;
  const unit = divergence && divergence.basis === "character" ? "character" : "token";
  return element("div", {},
    element("pre", { className: "prompt", tabIndex: 0 }, visible(question.prompt)),
    element("p", { className: "quiet" },
      `Gold answer: ${visible(question.gold.split("####").at(-1))}. `,
      divergence && `The answers part at ${unit} ${divergence.position}${divergence.meaning}. `,
      element("a", { href: linkTo(question) }, "Link to this question")),
    element("div", { className: "columns" }, ...question.sides.map((_, index) => side(question, index))));
}

function row(question) {
  const label = CELLS[question.cell] || question.sides.at(-1)[0]?.outcome || "not asked";
  const node = element("details", {}, element("summary", {},
    element("b", {}, visible(question.id)),
    element("span", { className: question.cell || label }, label),
    element("code", {}, question.sides.map((answers) => reading(answers[0])).join(" → ")),
    element("span", { className: "quiet" }, visible(question.gist))));
  node.fill = () => {
    if (node.children.length > 1) return;
    node.append(detail(question));
    node.querySelector(".prompt").scrollTop = 1e9; // the question stands after any worked examples
  };
  node.ontoggle = node.fill;
  return node;
}

function showMore() {
  const shown = byId("list").children.length;
  byId("list").append(...matching.slice(shown, shown + PAGE_SIZE).map(row));
  byId("more").hidden = shown + PAGE_SIZE >= matching.length;
}

function list(found) {
  matching = found;
  byId("count").textContent = `${found.length.toLocaleString("en")} of ${questions.length.toLocaleString("en")} questions`;
  byId("list").replaceChildren();
  for (const button of document.querySelectorAll("[data-cell]")) button.ariaPressed = button.dataset.cell === byId("cell").value;
  showMore();
}

function filter() {
  const wanted = Object.entries(FILTERS).map(([name, values]) => [byId(name).value, values]).filter(([value]) => value);
  const words = byId("search").value.trim().toLowerCase();
  const text = (q) => (q.text ??= [q.id, q.prompt, ...q.sides.flat().map((answer) => answer.text)].join("\n").toLowerCase());
  list(questions.filter((q) => wanted.every(([value, values]) => values(q).includes(value)) && (!words || text(q).includes(words))));
}

function followLink() {
  const question = questions.find((q) => q.id === new URLSearchParams(location.hash.slice(1)).get("q"));
  if (!question) return;
  for (const name of ["search", ...Object.keys(FILTERS)]) byId(name).value = "";
  list([question, ...questions.filter((other) => other !== question)]);
  const node = byId("list").firstChild;
  node.open = true;
  node.fill();
  node.scrollIntoView();
  node.firstChild.focus();
}

async function start(browser) {
  const packed = atob(browser.dataset.questions);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < packed.length; index++) bytes[index] = packed.charCodeAt(index);
  questions = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

  for (const [name, values] of Object.entries(FILTERS)) {
    const present = name === "cell" && questions[0]?.sides.length > 1 ? Object.keys(CELLS) : [...new Set(questions.flatMap(values))].filter(Boolean).sort();
    byId(name).append(...present.map((value) => element("option", { value }, (name === "cell" && CELLS[value]) || visible(value))));
    byId(name).hidden = present.length === 0;
    byId(name).onchange = filter;
  }
  for (const button of document.querySelectorAll("[data-cell]")) {
    button.onclick = () => {
      byId("cell").value = byId("cell").value === button.dataset.cell ? "" : button.dataset.cell;
      filter();
      browser.scrollIntoView();
      byId("cell").focus({ preventScroll: true });
    };
  }
  byId("search").oninput = filter;
  byId("more").onclick = showMore;
  addEventListener("hashchange", followLink);
  filter();
  followLink();
}

if (byId("browser")) start(byId("browser"));
