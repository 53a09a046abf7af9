// Ties the controls to the runtime.

const LONGEST_SHOWN = 100_000; // characters; a browser takes seconds to lay out a text box of megabytes

const $ = (id) => document.getElementById(id);
const site = JSON.parse($("site").textContent);
const box = $("log");
const placeholder = box.placeholder;

let asked = null; // the question whose answer is awaited
let outsideTheBox = null; // files, or a long paste
let shownAnswer = null;
let bugReport = null; // it arrives a moment after the report
let hasTypedSince = false; // then the answer must not take the focus
let exampleInTheBox = null; // a paste replaces it, wherever the caret is
let turn = 0;

const runtime = new Runtime(site, {
  progress({ text, share }) {
    document.body.dataset.runtime = "loading";
    $("failure").hidden = true;
    showStatus(asked ? `${text}. Your log is next.` : text, share);
  },
  ready() {
    document.body.dataset.runtime = "ready";
    showWaiting();
    if (!asked) announce("gpuwhy is ready.");
  },
  failure(why, wasReady) {
    document.body.dataset.runtime = "failed";
    showStatus("");
    $("failure-text").textContent = `gpuwhy ${wasReady ? "stopped" : "did not load"}: ${why}.`;
    $("failure").hidden = false;
  },
  answer(answer) {
    if (answer.markdown) return bugReport.resolve(answer.markdown);
    asked = null;
    showWaiting();
    if (answer.refusal) showProblem(answer.refusal);
    else if (answer.bug) showProblem("gpuwhy failed on this input. That is a bug of ours; please report it.", answer.bug);
    else showAnswer(answer);
  },
});

// `makeQuestion` may take a while, as when it walks a folder, and may refuse.
async function ask(makeQuestion, { isInTheBox = false } = {}) {
  const own = withdraw();
  try {
    const question = await makeQuestion();
    if (own !== turn) return;
    hold(isInTheBox ? null : question);
    asked = question;
    $("source").textContent = `Report on ${question.label}`;
    runtime.ask(question);
    if (runtime.isReady) showWaiting();
    announce(runtime.isReady ? `Reading ${question.label}.` : "Your log will be read as soon as gpuwhy has loaded.");
  } catch (error) {
    if (own === turn) showProblem(error instanceof Refusal ? error.message : `That could not be read: ${error.message}`);
  }
}

function withdraw() {
  asked = shownAnswer = null;
  hasTypedSince = false;
  runtime.ask(null);
  $("problem").hidden = $("answer").hidden = true;
  $("report").replaceChildren();
  if (runtime.isReady) showWaiting();
  return ++turn;
}

function hold(question) {
  outsideTheBox = question;
  if (question) Object.assign(box, { value: "", scrollTop: 0 });
  box.placeholder = question ? `Chosen: ${question.label}\n\nPaste or drop to replace it.` : placeholder;
}

function askTheBox() {
  const held = box.value ? null : outsideTheBox;
  ask(() => held ?? questionOfText(box.value), { isInTheBox: !held });
}

function askText(text) {
  if (text.length > LONGEST_SHOWN) return ask(() => questionOfText(text));
  box.value = text;
  box.scrollTop = box.scrollHeight; // the error is at the end
  ask(() => questionOfText(text), { isInTheBox: true });
}

function askFiles(files) {
  const items = [...files].map(itemOfFile);
  ask(() => questionOfItems(items));
}

function showStatus(text, share) {
  $("status-text").textContent = text;
  $("bar").hidden = !text || share === undefined;
  if (typeof share === "number") $("bar").value = share;
  else $("bar").removeAttribute("value");
}

function showWaiting() {
  if (asked) showStatus(`Reading ${asked.label}`, null);
  else showStatus("Ready.");
}

function announce(text) {
  $("announcer").textContent = text;
}

function showProblem(text, details = "") {
  const pieces = text.split("`").map((piece, index) => (index % 2 ? element("code", "", piece) : piece));
  $("problem").replaceChildren(element("p", "", ...pieces), details && element("pre", "", details));
  $("problem").hidden = false;
  $("problem").scrollIntoView({ block: "nearest" });
}

function showAnswer(answer) {
  bugReport = {};
  bugReport.text = new Promise((resolve) => (bugReport.resolve = resolve));
  shownAnswer = answer;
  $("names").checked = false;
  showReport();
  $("answer").hidden = false;
  $("needs-install").hidden = !/\bgpuwhy (run|check|prove|explain)\b/.test($("report").textContent);
  $("no-failure").hidden = answer.outcome !== "unknown";
  announce(`The report is ready: ${$("report").querySelector("h1").textContent}`);
  if (hasTypedSince) return;
  $("answer").focus({ preventScroll: true });
  $("answer").scrollIntoView();
}

function showReport() {
  $("report").replaceChildren(...reportNodes(shownAnswer, { hidden: !$("names").checked, copy }));
}

async function copy(text, button) {
  button.dataset.label ??= button.textContent;
  const outcome = await toClipboard(text).then(
    () => "Copied",
    () => "The browser would not copy",
  );
  button.style.minWidth = `${button.offsetWidth}px`;
  button.textContent = outcome;
  announce(`${outcome}.`);
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
}

$("explain").onclick = askTheBox;
$("retry").onclick = () => {
  runtime.retry();
  box.focus();
};
$("clear").onclick = () => {
  withdraw();
  hold(null);
  box.value = "";
  box.focus();
};
$("names").onchange = showReport;
$("copy-report").onclick = async () => copy(await bugReport.text, $("copy-report"));
$("save-report").onclick = () => save("gpuwhy-report.html", shownAnswer.html, "text/html");

$("choose-files").onclick = () => $("files").click();
$("choose-folder").onclick = () => $("folder").click();
$("files").onchange = ({ target }) => {
  if (target.files.length) askFiles(target.files);
  target.value = ""; // so that the same file can be chosen again
};
$("folder").onchange = ({ target }) => {
  const item = itemOfChosenFolder(target.files);
  ask(() => questionOfItems([item]));
  target.value = "";
};

box.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) askTheBox();
};
box.onbeforeinput = (event) => {
  const replacesAnExample = event.data?.includes("\n") && box.value === exampleInTheBox;
  if (!(event.data?.length > LONGEST_SHOWN || replacesAnExample)) return;
  event.preventDefault(); // a phone's keyboard inserts its clipboard with no paste event
  askText(event.data);
};
box.oninput = (event) => {
  hasTypedSince = true;
  if (event.inputType === "insertFromPaste") askTheBox();
};

document.onpaste = (event) => {
  const text = event.clipboardData.getData("text/plain");
  // An editor or a spreadsheet copies a picture of the text along with it.
  const files = [...event.clipboardData.files].filter((file) => !(text && file.type.startsWith("image/")));
  const isAnEdit = event.target === box && box.value !== exampleInTheBox;
  const [before, after] = isAnEdit ? [box.value.slice(0, box.selectionStart), box.value.slice(box.selectionEnd)] : ["", ""];
  const joint = !after && /[^\n]$/.test(before) ? "\n" : ""; // a second paste starts a line of its own
  if (files.length) askFiles(files);
  else if (!before && !after) askText(text);
  else if (!joint && box.value.length + text.length <= LONGEST_SHOWN) return;
  else askText(before + joint + text + after);
  event.preventDefault();
};

document.ondragover = (event) => {
  event.preventDefault(); // or the browser would leave the page to show the file
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
let isDraggingFromHere = false;
document.ondragstart = () => (isDraggingFromHere = true);
document.ondragend = () => (isDraggingFromHere = false);
document.ondrop = (event) => {
  document.body.classList.remove("dropping");
  if (isDraggingFromHere && event.target === box) return;
  event.preventDefault();
  if (isDraggingFromHere) return;
  if (!event.dataTransfer.files.length) return askText(event.dataTransfer.getData("text/plain"));
  const items = itemsOfDrop(event.dataTransfer);
  ask(async () => questionOfItems(await items));
};

for (const { title, name, files } of site.examples) {
  const texts = Object.entries(files);
  const blobs = texts.map(([path, text]) => ({ name: `${name}/${path}`, data: new Blob([text]) }));
  const button = element("button", "example", title);
  button.type = "button";
  button.onclick = () => {
    if (texts.length > 1) return ask(() => questionOfItems([{ name, files: blobs }]));
    askText(texts[0][1]);
    exampleInTheBox = box.value;
  };
  $("examples").append(button);
}

function whyItCannotRun() {
  if (location.protocol === "file:") {
    return (
      "A browser will not let this page load gpuwhy from a file. Serve its folder: run " +
      "`python -m http.server --bind 127.0.0.1` there, and open the address that it prints."
    );
  }
  if (typeof WebAssembly === "undefined" || typeof DecompressionStream === "undefined") {
    return "This browser is too old for this page, or has WebAssembly turned off. Try a current Chrome or Firefox.";
  }
}

if (whyItCannotRun()) {
  $("controls").disabled = true;
  document.onpaste = document.ondrop = (event) => event.preventDefault();
  showProblem(whyItCannotRun());
} else {
  runtime.start();
}
