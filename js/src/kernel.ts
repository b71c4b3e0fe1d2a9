// Asks the kernel for the results of its work, and notices when it has gone, as after a restart.
import { type Host, listen } from "./host";

const GONE = ["restarting", "autorestarting", "terminating", "dead"];
const LONGEST_PAUSE_MS = 150;
const FIRST_RETRY_MS = 2000;

interface Signal<Value> {
  connect(slot: (sender: unknown, value: Value) => void): void;
  disconnect(slot: (sender: unknown, value: Value) => void): void;
}
interface Model {
  comm_live: boolean;
  on(event: string, listener: () => void): void;
  off(event: string, listener: () => void): void;
}
interface Manager {
  kernel?: { statusChanged?: Signal<string>; disposed?: Signal<void> } | null;
  get_model?(id: string): Promise<Model>;
}

/**
 * A widget's own link tells of a restart. A kernel that is shut down tells only by itself.
 * A widget that has no link from the first was saved in a notebook or a web page, and is `still`.
 */
export async function watchKernel(
  host: Host,
  onStill: (isStill: boolean) => void,
  onGone: () => void,
  removed: AbortSignal,
) {
  const manager = host.widget_manager as Manager | undefined;
  const kernel = manager?.kernel;
  const onStatus = (_: unknown, status: string) => GONE.includes(status) && onGone();
  kernel?.statusChanged?.connect(onStatus);
  kernel?.disposed?.connect(onGone);
  const model = await manager?.get_model?.(host.get("owner"));
  const onLink = () => model?.comm_live === false && onGone();
  model?.on("comm_live_update", onLink);
  removed.addEventListener("abort", () => {
    kernel?.statusChanged?.disconnect(onStatus);
    kernel?.disposed?.disconnect(onGone);
    model?.off("comm_live_update", onLink);
  });
  if (model?.comm_live !== false) return;
  onStill(true);
  // Some host may have a kernel and not say so.
  listen(host, "msg:custom", () => onStill(false), removed);
  host.send({ do: "poll" });
}

/**
 * The kernel's workers send nothing, so results come only as answers. One question is in flight at
 * a time. A dropped connection may lose it, so it is repeated, ever more rarely.
 */
export function pollWhileBusy(
  host: Host,
  ticket: string,
  isLive: () => boolean,
  removed: AbortSignal,
): void {
  let timer = 0;
  let began = 0;
  const ask = (retry = FIRST_RETRY_MS) => {
    timer = 0;
    if (!host.get("busy") || !isLive() || removed.aborted) return;
    host.send({ do: "poll", ticket });
    timer = setTimeout(() => ask(2 * retry), retry);
  };
  const begin = () => {
    began = performance.now();
    if (!timer) ask();
  };
  const goOn = (reply: { ticket?: string }) => {
    if (reply.ticket !== ticket) return;
    clearTimeout(timer);
    // The pauses add at most a tenth to the wait.
    timer = setTimeout(() => ask(), Math.min((performance.now() - began) / 10, LONGEST_PAUSE_MS));
  };
  listen(host, "change:busy", begin, removed);
  listen(host, "msg:custom", goOn, removed);
  begin();
}
