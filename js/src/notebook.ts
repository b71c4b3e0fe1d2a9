// Puts exported code in a new cell. Notebooks have no public interface for this, so each step is
// tested for, and the clipboard is the way out.
import type { Host } from "./host";

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";
const STAMP = "nlwidgets";
const RETRY_MS = 100;
/** How a cell begins that was pasted, or made by an earlier version, and so has no stamp. */
const EXPORTED = /^#.*exported\s(# )?by\s(# )?nlwidgets|^answer = .*nlwidgets/is;

interface Output {
  data?: Record<string, { model_id?: string }>;
}
/** Who asks for a cell: the widget's place, and the id of the cell that called it, if any. */
type Author = { owner: string; kind: string; caller?: string };
/** In the metadata of a cell that we made, with a digest of its code. */
type Stamp = Author & { digest: string };
/** A call of `export()` that no page has answered. */
type Request = { number: number; cell: string; text: string; name: string };
type Outcome = "inserted" | "updated" | "unchanged";
interface SharedCell {
  id: string;
  source: string;
  outputs?: Output[];
  execution_count?: number | null;
  executionState?: string;
  getMetadata(key: string): Stamp | undefined;
  setMetadata(key: string, value: Stamp): void;
  setSource(source: string): void;
  setOutputs(outputs: Output[]): void;
}
interface SharedNotebook {
  cells: SharedCell[];
  insertCell(index: number, cell: object): void;
  deleteCell(index: number): void;
}
interface Manager {
  context?: { model?: { sharedModel?: SharedNotebook } };
}

export function notebookOf(host: Host): SharedNotebook | undefined {
  const notebook = (host.widget_manager as Manager | undefined)?.context?.model?.sharedModel;
  return notebook?.insertCell ? notebook : undefined;
}

/** FNV-1a. It only has to notice an edit. */
function digestOf(code: string): string {
  let hash = 0x811c9dc5;
  const text = code.trim();
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return `${text.length}.${(hash >>> 0).toString(36)}`;
}

const isExported = (cell: SharedCell) =>
  Boolean(cell.getMetadata(STAMP)) || EXPORTED.test(cell.source.slice(0, 1000));

const stampOf = (cell: SharedCell) => cell.getMetadata(STAMP);
const isRunning = (cell: SharedCell) => cell.executionState === "running";
const pause = () => new Promise((resume) => setTimeout(resume, RETRY_MS));

/**
 * The newest code must run last: after the widget's other exports, and any that follow those.
 * It takes the place of its author's last cell, unless that is edited or other code lies between.
 * Null means "not yet": a cell that is queued would show the old code's output under the new code.
 */
function place(
  notebook: SharedNotebook,
  below: number,
  code: string,
  author: Author,
): Outcome | null {
  const cells = [...notebook.cells];
  const stamp = { ...author, digest: digestOf(code) };
  let [last, at] = [below, -1];
  cells.forEach((cell, index) => {
    const one = stampOf(cell);
    if (index <= below || one?.owner !== author.owner) return;
    last = index;
    if (one.kind === author.kind && one.caller === author.caller) at = index;
  });
  while (cells[last + 1] && isExported(cells[last + 1])) last++;

  const own: SharedCell | undefined = cells[at];
  const digest = own && stampOf(own)?.digest;
  // Run All repeats every call, and that must not overtake what was exported since.
  if (author.caller && digest === stamp.digest) return "unchanged";
  const later = cells.slice(at + 1, last + 1);
  const insert = () =>
    notebook.insertCell(last + 1, {
      cell_type: "code",
      source: code,
      metadata: { [STAMP]: stamp },
    });
  if (!own || digest !== digestOf(own.source) || !later.every(isExported)) {
    insert();
    return "inserted";
  }
  // The exports of one cell stay in the order in which it first made them.
  const stays = later.every((cell) => author.caller && stampOf(cell)?.caller === author.caller);
  if (stays && digest === stamp.digest) return "inserted";
  if (isRunning(own)) return null;
  if (stays) {
    own.setSource(code);
    own.setMetadata(STAMP, stamp);
    // Its outputs are those of the old code.
    own.setOutputs([]);
    own.execution_count = null;
  } else {
    insert();
    notebook.deleteCell(at);
  }
  return "updated";
}

/** Answer the calls of `export()`, including those that were made before this page was up. */
export function takeRequests(host: Host): void {
  let taken = 0;
  let isTaking = false;
  const next = () => host.get<Request[]>("exports").find(({ number }) => number > taken);
  const answer = ({ cell, text, name }: Request) => {
    const notebook = notebookOf(host);
    if (!notebook) return "shown";
    const index = notebook.cells.findIndex(({ id }) => id === cell);
    if (index < 0) return "elsewhere";
    // The calling cell may yet export again.
    if (isRunning(notebook.cells[index])) return null;
    return place(notebook, index, text, { owner: host.get("place"), kind: name, caller: cell });
  };
  const take = async () => {
    if (isTaking) return;
    isTaking = true;
    try {
      for (let request = next(); request; request = next()) {
        const how = answer(request);
        if (how) taken = request.number;
        else await pause();
        if (how && how !== "elsewhere") host.send({ do: "placed", number: taken, how });
      }
    } finally {
      isTaking = false;
    }
  };
  host.on("change:exports", take);
  take();
}

function cellIndex(notebook: SharedNotebook, page: HTMLElement, modelId: string): number {
  const shownIn = page.closest<HTMLElement>(".jp-Cell")?.dataset.windowedListIndex;
  if (shownIn !== undefined) return Number(shownIn);
  return notebook.cells.findIndex(({ outputs }) =>
    outputs?.some(({ data }) => data?.[WIDGET_VIEW]?.model_id === modelId),
  );
}

/** Null if this page lets no cell be added. */
export async function deliver(
  host: Host,
  page: HTMLElement,
  code: string,
  kind: string,
): Promise<Outcome | null> {
  const notebook = notebookOf(host);
  const index = notebook ? cellIndex(notebook, page, host.get("owner")) : -1;
  if (!notebook || index < 0) return null;
  const how = place(notebook, index, code, { owner: host.get("place"), kind });
  return how ?? pause().then(() => deliver(host, page, code, kind));
}

export function download(content: Blob, name: string): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
