// Loads Python and the wheel, then answers one question at a time.

const STALLED_MS = 60_000;
const INPUT = "/input";
const EIO = 29;

let explain;

onmessage = async ({ data }) => {
  try {
    if (data.site) return await start(data.site, data.base, data.cache);
    explain(data.question, (answer) => postMessage({ answer }));
    postMessage({ done: true });
  } catch (error) {
    fail(error);
  }
};
onunhandledrejection = (event) => fail(event.reason);

function fail(error) {
  postMessage({ failure: String(error?.message ?? error) });
}

async function start(site, base, cache) {
  const parts = await downloadAll(site.parts, base, cache);
  postMessage({ progress: { text: "Starting Python", share: 0.7 } });
  const python = await startPython(parts);

  postMessage({ progress: { text: "Starting gpuwhy", share: 0.8 } });
  const wheels = Object.keys(parts).filter((name) => name.endsWith(".whl"));
  for (const name of wheels) python.FS.writeFile(`/tmp/${name}`, parts[name]);
  python.FS.writeFile("answer.py", parts["answer.py"]);
  const answer = python.runPython(`
import pathlib, site, zipfile
for wheel in pathlib.Path("/tmp").glob("*.whl"):
    zipfile.ZipFile(wheel).extractall(site.getsitepackages()[0])
    wheel.unlink()
from answer import answer
answer`);
  explain = explainer(python.FS, (path, send) => answer(INPUT, path, site.mostMegabytes, send));

  // Modules, patterns and templates are compiled on first use, which the visitor should not wait for.
  for (const [index, { files }] of site.examples.entries()) {
    postMessage({ progress: { text: "Warming up", share: 0.88 + (0.12 * index) / site.examples.length } });
    const blobs = Object.entries(files).map(([name, text]) => ({ name: `example/${name}`, data: new Blob([text]) }));
    explain({ path: "example", files: blobs }, ({ bug }) => bug && fail(bug));
  }
  postMessage({ ready: true });
}

async function downloadAll(parts, base, cache) {
  const total = parts.reduce((sum, part) => sum + part.bytes, 0);
  const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
  let done = 0;
  let watchdog;
  const count = (bytes) => {
    done += bytes;
    clearTimeout(watchdog);
    watchdog = setTimeout(() => fail("the download has stalled"), STALLED_MS);
    const text = `Downloading gpuwhy: ${megabytes(done)} of ${megabytes(total)} MB`;
    postMessage({ progress: { text, share: (0.7 * done) / total } });
  };
  count(0);
  const contents = await Promise.all(parts.map((part) => download(part, base, cache, count)));
  clearTimeout(watchdog);
  return Object.fromEntries(parts.map((part, index) => [part.name, contents[index]]));
}

// Each part is gzipped by the build, so the host need not compress it, nor know its type.
async function download(part, base, cache, count) {
  const response = await fetch(new URL(part.path, base), { cache }).catch(() => {
    throw new Error(`${part.name} could not be fetched; check your connection`);
  });
  if (response.status === 404) throw new Error(`${part.name} is missing; if the site was updated, reload the page`);
  if (!response.ok) throw new Error(`the server answered ${response.status} for ${part.name}`);
  const counter = new TransformStream({
    transform(chunk, output) {
      count(chunk.length);
      output.enqueue(chunk);
    },
  });
  const unpacked = response.body.pipeThrough(counter).pipeThrough(new DecompressionStream("gzip"));
  const content = await new Response(unpacked).arrayBuffer().catch(() => {
    throw new Error(`${part.name} arrived cut short or damaged`);
  });
  return new Uint8Array(content);
}

async function startPython(parts) {
  const load = (name) => import(URL.createObjectURL(new Blob([parts[name]], { type: "text/javascript" })));
  // Pyodide fetches its own files. It gets them from memory, and from here on nothing is fetched at all.
  self.fetch = async (url) => new Response(parts[String(url).split("/").pop()]);
  // It would only log a failure to compile, and then wait for ever.
  WebAssembly.instantiateStreaming = (_, imports) =>
    WebAssembly.instantiate(parts["pyodide.asm.wasm"], imports).catch((error) =>
      fail(`this browser cannot run its WebAssembly; try a current Chrome or Firefox (${error.message})`),
    );
  const { loadPyodide } = await load("pyodide.mjs");
  return loadPyodide({
    indexURL: `${location.origin}/`,
    createPyodideModule: (await load("pyodide.asm.mjs")).default,
    lockFileContents: new TextDecoder().decode(parts["pyodide-lock.json"]),
  });
}

// The files are mounted, not copied, so only what gpuwhy asks for is read.
function explainer(FS, answer) {
  const { WORKERFS } = FS.filesystems;
  const read = WORKERFS.stream_ops.read;
  let unreadable;
  WORKERFS.stream_ops.read = (...request) => {
    try {
      return read(...request);
    } catch {
      unreadable = request[0].node.name;
      throw new FS.ErrnoError(EIO); // any other error would end Python
    }
  };
  FS.mkdir(INPUT);
  return ({ path, files }, send) => {
    FS.mount(WORKERFS, { blobs: files }, INPUT);
    unreadable = null;
    try {
      answer(path, (part) => send(unreadable ? refusalOfChanged(unreadable) : JSON.parse(part)));
    } finally {
      FS.unmount(INPUT);
    }
  };
}

function refusalOfChanged(name) {
  return {
    refusal:
      `The browser can no longer read ${name}, as happens when a file changes after it is chosen. ` +
      "Choose it again, or a copy if the job is still writing it.",
  };
}
