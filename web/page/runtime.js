// The worker, as the page sees it. Only the latest question is answered, in one part or more.

const PATIENCE_MS = 3000; // with an outdated question; starting afresh takes about as long

class Runtime {
  #site;
  #listener;
  #worker = null;
  #isReady = false;
  #wanted = null;
  #running = null;
  #impatience;

  constructor(site, listener) {
    this.#site = site;
    this.#listener = listener;
  }

  get isReady() {
    return this.#isReady;
  }

  start(cache = "default") {
    this.#stop();
    this.#listener.progress({ text: "Loading gpuwhy", share: 0 });
    // A worker from a blob inherits the page's content security policy. One from a URL would have none.
    const source = new Blob([this.#site.worker], { type: "text/javascript" });
    this.#worker = new Worker(URL.createObjectURL(source), { type: "module" });
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    this.#worker.onerror = (event) => this.#receive({ failure: event.message || "its worker could not start" });
    this.#worker.postMessage({ site: this.#site, base: location.href, cache });
  }

  // What the browser has cached may be what was damaged.
  retry() {
    this.start("reload");
  }

  // `null` only withdraws the last question.
  ask(question) {
    this.#wanted = question && { ...question };
    if (!this.#worker && question) this.retry();
    if (this.#running) this.#impatience ??= setTimeout(() => this.start(), PATIENCE_MS);
    this.#sendNext();
  }

  #receive({ progress, ready, answer, done, failure }) {
    if (failure !== undefined) {
      const wasReady = this.#isReady;
      this.#stop();
      this.#listener.failure(failure, wasReady);
    } else if (progress) {
      this.#listener.progress(progress);
    } else if (ready) {
      this.#isReady = true;
      this.#listener.ready();
    } else if (done) {
      if (this.#running === this.#wanted) this.#wanted = null;
      this.#settle();
    } else if (this.#running === this.#wanted) {
      this.#listener.answer(answer);
    }
    this.#sendNext();
  }

  #sendNext() {
    if (!this.#isReady || this.#running || !this.#wanted) return;
    this.#running = this.#wanted;
    this.#worker.postMessage({ question: this.#running });
  }

  #settle() {
    clearTimeout(this.#impatience);
    this.#running = this.#impatience = null;
  }

  #stop() {
    this.#worker?.terminate();
    this.#worker = null;
    this.#isReady = false;
    this.#settle();
  }
}
