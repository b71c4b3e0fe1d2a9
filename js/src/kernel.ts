// Notices that the kernel behind the widget has gone, as after a restart.
import type { Host } from "./host";

const GONE = ["restarting", "autorestarting", "terminating", "dead"];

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

/** A widget's own link tells of a restart. A kernel that is shut down tells only by itself. */
export async function watchKernel(host: Host, onGone: () => void, removed: AbortSignal) {
  const manager = host.widget_manager as Manager | undefined;
  const kernel = manager?.kernel;
  const onStatus = (_: unknown, status: string) => GONE.includes(status) && onGone();
  kernel?.statusChanged?.connect(onStatus);
  kernel?.disposed?.connect(onGone);
  const model = await manager?.get_model?.(host.get("owner"));
  const onLink = () => model?.comm_live === false && onGone();
  model?.on("comm_live_update", onLink);
  onLink();
  removed.addEventListener("abort", () => {
    kernel?.statusChanged?.disconnect(onStatus);
    kernel?.disposed?.disconnect(onGone);
    model?.off("comm_live_update", onLink);
  });
}
