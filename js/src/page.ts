// The widget's one view: regions of markup from Python, and the overlay on the chart.
import { blobOf, Clipboard } from "./clipboard";
import { fitEquation, keepingFocus, Region, wireControls, wireKeys } from "./controls";
import { type Host, listen, type Message } from "./host";
import { pollWhileBusy, watchKernel } from "./kernel";
import { deliver, download, notebookOf, takeRequests } from "./notebook";
import { Overlay } from "./overlay";
import { type Listing, Plate } from "./plate";
import { keep, recall } from "./storage";
import { html } from "./svg";
import type { TrueCurve } from "./tangent";

const PARTS = [
  "offer",
  "banner",
  "toolbar",
  "chart",
  "plate",
  "side",
  "verdict",
  "progress",
  "tabs",
];
const GONE =
  "The kernel has stopped or restarted, so this widget no longer works. Run its cell again";
const KEPT = ", and it will offer to bring your work back";

type Reply = {
  ticket: string;
  kind: string;
  text: string;
  name: string;
  position: number;
  curve: TrueCurve | null;
};

/** Once for each widget in a page, however many views it has. */
function initialize({ model: host }: { model: Host }): void {
  takeRequests(host);
}

function render({ model: host, el }: { model: Host; el: HTMLElement }): () => void {
  const removal = new AbortController();
  const view = Math.random().toString(36).slice(2);
  let sent = 0;
  let unanswered = "";
  let isGone = false;
  const clipboard = new Clipboard();
  const showBusy = () => {
    const isBusy = !isGone && Boolean(unanswered || host.get("busy"));
    el.setAttribute("aria-busy", `${isBusy}`);
    if (!isBusy) clipboard.withdraw();
  };
  const send = (message: Message) => {
    if (isGone) return;
    const ticket = `${view}.${++sent}`;
    host.send({ ...message, ticket });
    unanswered = ticket;
    showBusy();
  };

  el.classList.add("nl-page", "mathjax_ignore", "tex2jax_ignore");
  // A reader with no kernel gets the still picture, and one with a kernel gets the widget.
  const pictureStyle = html(el, "style", "");
  const showStill = (isStill: boolean) => {
    const hidden = `.nl-picture-${host.get("owner")} { display: none !important }`;
    pictureStyle.textContent = isStill ? "" : hidden;
    el.classList.toggle("nl-still", isStill);
  };
  showStill(false);
  const parts = Object.fromEntries(PARTS.map((name) => [name, html(el, "div", `nl-${name}`)]));
  const names = PARTS.filter((name) => name !== "chart" && name !== "plate");
  const regions = Object.fromEntries(names.map((name) => [name, new Region(parts[name])]));
  parts.verdict.setAttribute("aria-live", "polite");
  const overlay = new Overlay(parts.chart, el, send, (message) => {
    if (!isGone) host.send({ ...message, ticket: `${view}.` });
  });
  const plate = new Plate(parts.plate, send);
  wireControls(el, send, clipboard);
  /** The whole widget, once this view has been put into it. */
  let root: HTMLElement | null = null;

  let handled = "";
  let due = false;
  const drawNow = () => {
    const hadFocus = Boolean(root?.contains(document.activeElement));
    // After any edit the controls are put right, even if the edit was refused and changed nothing.
    const isAnswer = handled !== host.get("handled");
    for (const name of names) regions[name].show(host.get(name), isAnswer);
    handled = host.get("handled");
    fitEquation(parts.side);
    if (handled === unanswered) unanswered = "";
    showBusy();
    const listing = host.get<Listing>("listing");
    plate.update(host.get("cards"), listing, hadFocus);
    if (!listing.order) overlay.update(host.get("scene"), host.get("rows"), !unanswered);
  };
  const unlessGone = (change: () => void) => isGone || keepingFocus(root ?? el, change);
  const drawSoon = () => {
    if (due) return;
    due = true;
    queueMicrotask(() => {
      due = false;
      unlessGone(drawNow);
    });
  };
  const drawn = ["scene", "rows", "cards", "listing", "handled"];
  for (const name of [...names.filter((one) => one !== "progress"), ...drawn]) {
    listen(host, `change:${name}`, drawSoon, removal.signal);
  }
  const drawProgress = () => regions.progress.show(host.get("progress"), false);
  listen(host, "change:progress", () => unlessGone(drawProgress), removal.signal);
  listen(host, "change:busy", showBusy, removal.signal);

  const key = host.get<string>("record_key");
  let isKept = true;
  const keepWork = () => {
    isKept = keep(key, host.get("record"));
  };
  listen(host, "change:record", keepWork, removal.signal);

  const showGone = () => {
    if (isGone) return;
    isGone = true;
    for (const name of ["offer", "verdict", "progress"]) regions[name].show("", false);
    for (const name of PARTS.slice(1)) parts[name].inert = true;
    const notice = html(parts.offer, "div", "nl-message nl-warning");
    html(notice, "p", "", `${GONE}${isKept && recall(key) ? KEPT : ""}.`).role = "alert";
    el.classList.add("nl-gone");
    showBusy();
  };

  const answer = async ({ ticket, kind, text, name, position, curve }: Reply) => {
    if (kind === "light") return overlay.lightRow(position);
    if (!ticket?.startsWith(`${view}.`)) return;
    if (kind === "polled") return;
    if (kind === "curve") return overlay.follow(curve);
    if (kind === "download") return download(blobOf(text, "text/plain"), name);
    if (kind === "file") return download(blobOf(text, "application/octet-stream"), name);
    const placed = kind === "cell" && notebookOf(host) && (await deliver(host, el, text, name));
    const how = placed || (await clipboard.write(text));
    send({ do: "delivered", how, name });
  };
  listen(host, "msg:custom", answer, removal.signal);

  const unlight = ({ target }: Event) => {
    if (target instanceof Element && target.matches(".nl-residual-figures")) overlay.lightRow(-1);
  };
  document.addEventListener("pointerleave", unlight, { capture: true, signal: removal.signal });

  const sizes = new ResizeObserver(() => {
    if (!root && el.parentElement) {
      root = el.parentElement;
      wireKeys(root, send, removal.signal);
    }
    fitEquation(parts.side);
    overlay.layOut();
  });
  sizes.observe(parts.chart);
  drawNow();
  host.send({ do: "appear", record: recall(key), can_insert: Boolean(notebookOf(host)) });
  watchKernel(host, showStill, showGone, removal.signal);
  pollWhileBusy(host, `${view}.poll`, () => !isGone, removal.signal);
  return () => {
    removal.abort();
    sizes.disconnect();
  };
}

export default { initialize, render };
