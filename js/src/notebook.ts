// Puts exported code in a new cell. Notebooks have no public interface for this, so each step is
// tested for, and the clipboard is the way out.
import type { Host } from "./host";

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";
const STAMP = "nlwidgets";
/** How a cell begins that was pasted, or made by an earlier version, and so has no stamp. */
const EXPORTED = /^#.*exported\s(# )?by\s(# )?nlwidgets|^answer = .*nlwidgets/is;

interface Output {
  data?: Record<string, { model_id?: string }>;
}
/** In the metadata of a cell that we made: for whom, of what kind, and a digest of its code. */
type Stamp = { owner: string; kind: string; digest: string };
interface SharedCell {
  id: string;
  source: string;
  outputs?: Output[];
  execution_count?: number | null;
  getMetadata(key: string): Stamp | undefined;
  setMetadata(key: string, value: Stamp): void;
  setSource(source: string): void;
  setOutputs(outputs: Output[]): void;
}
interface SharedNotebook {
  cells: SharedCell[];
  insertCell(index: number, cell: object): void;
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

/**
 * The newest code must run last. So it replaces the owner's last cell, if that is unedited, and
 * otherwise goes below that and any other exports that follow it.
 */
export function place(
  notebook: SharedNotebook,
  below: number,
  code: string,
  { owner, kind }: Omit<Stamp, "digest">,
): "inserted" | "updated" {
  const { cells } = notebook;
  const stamp = { owner, kind, digest: digestOf(code) };
  let last = below;
  cells.forEach((cell, index) => {
    if (index > below && cell.getMetadata(STAMP)?.owner === owner) last = index;
  });
  const own = last > below ? cells[last] : undefined;
  const was = own?.getMetadata(STAMP);
  const isUnedited = own && was?.kind === kind && was.digest === digestOf(own.source);
  const isUnstamped = (cell?: SharedCell) => cell && isExported(cell) && !cell.getMetadata(STAMP);
  if (isUnedited && !isUnstamped(cells[last + 1])) {
    if (was.digest === stamp.digest) return "inserted";
    own.setSource(code);
    own.setMetadata(STAMP, stamp);
    // Its outputs are those of the old code.
    own.setOutputs([]);
    own.execution_count = null;
    return "updated";
  }
  while (cells[last + 1] && isExported(cells[last + 1])) last++;
  notebook.insertCell(last + 1, { cell_type: "code", source: code, metadata: { [STAMP]: stamp } });
  return "inserted";
}

function cellIndex(notebook: SharedNotebook, page: HTMLElement, modelId: string): number {
  const shownIn = page.closest<HTMLElement>(".jp-Cell")?.dataset.windowedListIndex;
  if (shownIn !== undefined) return Number(shownIn);
  return notebook.cells.findIndex(({ outputs }) =>
    outputs?.some(({ data }) => data?.[WIDGET_VIEW]?.model_id === modelId),
  );
}

export async function deliver(
  host: Host,
  page: HTMLElement,
  code: string,
  kind: string,
): Promise<"inserted" | "updated" | "copied" | "shown"> {
  const notebook = notebookOf(host);
  const index = notebook ? cellIndex(notebook, page, host.get("owner")) : -1;
  if (!notebook || index < 0) return copy(code);
  return place(notebook, index, code, { owner: host.get("place"), kind });
}

export async function copy(code: string): Promise<"copied" | "shown"> {
  try {
    await navigator.clipboard.writeText(code);
    return "copied";
  } catch {
    return "shown";
  }
}

export function download(text: string, name: string): void {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
