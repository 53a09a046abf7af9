// What the visitor gave, as a question: `files` to mount, the `path` among them to explain, and a `label` to show.

const MOST_FILES = 10_000;

class Refusal extends Error {}

function questionOfText(text) {
  if (!/\S/.test(text)) {
    throw new Refusal(
      "There is nothing to explain yet. Paste what the job printed, with its error, or choose its log file.",
    );
  }
  const data = new Blob([text]);
  return { path: "pasted", files: [{ name: "pasted", data }], label: `the pasted text (${sizeOf(data.size)})` };
}

// An item is a file or a folder: its `name`, and its `files`, whose names start with that.
function itemOfFile(file) {
  return { name: file.name, files: [{ name: file.name, data: file }] };
}

function itemOfChosenFolder(chosen) {
  const files = [...chosen].map((file) => ({ name: file.webkitRelativePath, data: file }));
  return { name: files[0]?.name.split("/")[0], files };
}

// A drop must be taken apart before its event returns.
function itemsOfDrop(transfer) {
  const dropped = [...transfer.items].filter((item) => item.kind === "file");
  const found = { count: 0 };
  return Promise.all(
    dropped.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? itemOfFolder(entry, found) : itemOfFile(item.getAsFile());
    }),
  );
}

async function itemOfFolder(top, found) {
  const files = [];
  const folders = [[top, top.name]];
  for (const [folder, path] of folders) {
    const reader = folder.createReader();
    for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
      checkCount((found.count += batch.length));
      const add = async (entry) => {
        const name = `${path}/${entry.name}`;
        if (entry.isDirectory) folders.push([entry, name]);
        else files.push({ name, data: await new Promise((...ends) => entry.file(...ends)) });
      };
      await Promise.all(batch.map(add));
    }
  }
  return { name: top.name, files };
}

// Several items are read as one folder, so that an empty or binary one is noted, and costs nothing else.
function questionOfItems(items) {
  const all = items.flatMap((item) => item.files);
  checkCount(all.length);
  if (!all.length) throw new Refusal("That folder is empty. Choose the one that holds the job's logs.");
  if (all.every(({ data }) => data.type.startsWith("image/"))) {
    throw new Refusal(
      "That is an image, and gpuwhy reads text. Select the text in the terminal or the notebook, copy it, " +
        "and paste it here. Or save the job's output to a file, and choose that.",
    );
  }
  const size = sizeOf(all.reduce((sum, { data }) => sum + data.size, 0));
  const names = items.slice(0, 3).map((item) => item.name);
  const more = items.length > names.length ? ", …" : "";
  const label = `${names.join(", ")}${more} (${all.length > 1 ? `${all.length} files, ` : ""}${size})`;
  if (items.length === 1) return { path: items[0].name, files: all, label };

  const seen = new Map();
  const files = items.flatMap((item) => {
    const count = (seen.get(item.name) ?? 0) + 1;
    seen.set(item.name, count);
    const folder = count > 1 ? `files/same name (${count})` : "files";
    return item.files.map(({ name, data }) => ({ name: `${folder}/${name}`, data }));
  });
  return { path: "files", files, label };
}

function checkCount(files) {
  if (files <= MOST_FILES) return;
  throw new Refusal(
    `That is over ${MOST_FILES.toLocaleString("en")} files, the most that this page reads. ` +
      "Choose only the folder that holds the job's logs.",
  );
}

function sizeOf(bytes) {
  if (bytes < 1e6) return bytes < 1e3 ? `${bytes} bytes` : `${Math.round(bytes / 1e3)} kB`;
  return `${(bytes / 1e6).toFixed(1)} MB`;
}
