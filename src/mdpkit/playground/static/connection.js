// This tab's scene on the server. Commands go one at a time, and each answer is a frame to draw.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const GONE = 410;

async function post(path, body) {
  const request = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(path, request).catch(() => {
    throw new Refusal("the server is not answering; start it again with mdpkit play");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "the server failed; see its terminal" }));
  throw new Refusal(error, response.status);
}

function merged(settings, more) {
  const grid = more.grid && settings.grid ? { grid: { ...settings.grid, ...more.grid } } : {};
  return { ...settings, ...more, ...grid };
}

export class Connection {
  frame = null;
  sight = { layer: "values", panel: null, state: null };
  #key = null;
  #chapters = [{ settings: {}, moves: [] }]; // the last known script, for when the server forgets the scene
  #tail = Promise.resolve();
  #batch = null; // a command that has not left yet, and that later ones of its kind can join
  #edits = 0;

  /** `listener` has `drawn(frame, command)`, `refused(error)` and `waiting(flag)`. */
  constructor(listener) {
    this.listener = listener;
    addEventListener("pagehide", () => this.#close());
  }

  /** Whether edits are on their way, so that the frame is behind the controls. */
  get editing() {
    return this.#edits > 0;
  }

  open(chapters) {
    return this.#queued(() => this.#replay(chapters));
  }

  /** Resolves to the frame, or to null if the command was refused. */
  send(command) {
    return this.#queued(() => this.#exchange(command));
  }

  /** Like `send`, but of several in a row only the last matters. */
  latest(command) {
    return this.#batched(command.do, command, (commands) => this.#exchange(commands.at(-1)));
  }

  /** `edit` is settings, or a function from the scene to them. The edits of one drag are undone as one. */
  change(edit, dragging = false) {
    if (!dragging) this.#batch = null;
    this.#edits += 1;
    return this.#batched("change", edit, (edits) => {
      const apply = (settings, next) =>
        merged(settings, typeof next === "function" ? next(merged(this.frame.scene, settings)) : next);
      const command = { do: "change", settings: edits.reduce(apply, {}), dragging };
      return this.#exchange(command, () => (this.#edits -= edits.length));
    });
  }

  script() {
    return this.#queued(async () => {
      const script = await (await this.#post("/script", {})).json();
      this.#chapters = script.chapters;
      return script;
    });
  }

  worldFile() {
    return this.#queued(() => this.#post("/world", {}));
  }

  #batched(kind, item, work) {
    if (this.#batch?.kind !== kind) {
      const batch = { kind, items: [] };
      batch.result = this.#queued(() => {
        if (this.#batch === batch) this.#batch = null;
        return work(batch.items);
      });
      this.#batch = batch;
    }
    this.#batch.items.push(item);
    return this.#batch.result;
  }

  #queued(work) {
    this.#batch = null;
    const result = this.#tail.then(async () => {
      const timer = setTimeout(() => this.listener.waiting(true), 400);
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        this.listener.refused(error);
        return null;
      } finally {
        clearTimeout(timer);
        this.listener.waiting(false);
      }
    });
    this.#tail = result.catch(reportError);
    return result;
  }

  async #exchange(command, answered = () => {}) {
    const response = await this.#post("", { ...command, ...this.sight }).finally(answered);
    return this.#show(await response.json(), command);
  }

  async #post(path, body) {
    const attempt = () => post(`api/scenes/${this.#key}${path}`, body);
    return attempt().catch(async (error) => {
      if (error.status !== GONE) throw error;
      await this.#replay(this.#chapters);
      return attempt();
    });
  }

  async #replay(chapters) {
    const ask = async (path, body) => (await post(`api/scenes${path}`, { ...body, ...this.sight })).json();
    const opened = await ask("", { settings: chapters[0].settings });
    this.#close();
    this.#key = opened.key;
    const repeat = async (command) => this.#show(await ask(`/${this.#key}`, command), { do: "replay" });
    this.#show(opened, { do: "replay" });
    for (const [index, { settings, moves }] of chapters.entries()) {
      if (index > 0) await repeat({ do: "change", settings });
      for (let [unit, amount] of moves) {
        do amount -= (await repeat({ do: "move", unit, amount })).done;
        while (unit !== "act" && amount > 0 && !this.frame.stopped);
      }
    }
    this.#chapters = chapters;
    return this.frame;
  }

  #show(frame, command) {
    this.frame = frame;
    this.listener.drawn(frame, command);
    return frame;
  }

  #close() {
    if (this.#key) fetch(`api/scenes/${this.#key}`, { method: "DELETE", keepalive: true }).catch(() => {});
  }
}
