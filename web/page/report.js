// Puts gpuwhy's HTML report into the page, with a button beside each command.

const COMMANDS = "pre.gw-command";

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// gpuwhy has escaped all that came from the log. Were it to miss some, the policy would still run none of it.
function contentOf(html) {
  return new DOMParser().parseFromString(html, "text/html").querySelector("main");
}

function reportNodes(answer, { hidden, copy }) {
  const shown = contentOf(hidden ? answer.html : answer.unredacted);
  const real = contentOf(answer.unredacted).querySelectorAll(COMMANDS);
  const commands = shown.querySelectorAll(COMMANDS);
  for (const [index, command] of commands.entries()) {
    // A command is for the visitor's own terminal, where /home/user-1 leads nowhere.
    const text = (real.length === commands.length ? real[index] : command).textContent;
    const differs = text !== command.textContent;
    const button = element("button", "copy", differs ? "Copy with real names" : "Copy command");
    button.type = "button";
    button.onclick = () => copy(text, button);
    const row = element("div", "command");
    command.replaceWith(row);
    row.append(command, button);
  }
  return [...shown.childNodes];
}

async function toClipboard(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A site that is served over plain HTTP has only the older way.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("refused");
}

function save(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
