// The part of anywidget's model that the page uses.

export type Message = { do: string; [argument: string]: unknown };

export type Send = (message: Message) => void;

export interface Host {
  get<Value>(name: string): Value;
  on(event: string, listener: (payload: never) => void): void;
  off(event: string, listener: (payload: never) => void): void;
  send(message: Message): void;
  widget_manager?: unknown;
}

/** Listen to the model until this view is removed. */
export function listen<Payload>(
  host: Host,
  event: string,
  listener: (payload: Payload) => void,
  removed: AbortSignal,
): void {
  host.on(event, listener);
  removed.addEventListener("abort", () => host.off(event, listener));
}
