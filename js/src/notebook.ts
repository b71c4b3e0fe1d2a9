// Puts exported code in a new cell. Notebooks have no public interface for this, so each step is
// tested for, and the clipboard is the way out.
import type { Host } from "./host";

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

interface Output {
  data?: Record<string, { model_id?: string }>;
}
interface SharedNotebook {
  cells: { outputs?: Output[] }[];
  insertCell?(index: number, cell: { cell_type: "code"; source: string }): void;
}
interface Manager {
  context?: { model?: { sharedModel?: SharedNotebook } };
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
): Promise<"inserted" | "copied" | "shown"> {
  const notebook = (host.widget_manager as Manager | undefined)?.context?.model?.sharedModel;
  const index = notebook?.insertCell ? cellIndex(notebook, page, host.get("owner")) : -1;
  if (index < 0) return copy(code);
  notebook?.insertCell?.(index + 1, { cell_type: "code", source: code });
  return "inserted";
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
