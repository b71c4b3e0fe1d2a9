// The widget's one view: regions of markup from Python, and the overlay on the chart.
import { fitEquation, show, wireControls } from "./controls";
import { type Host, listen, type Message } from "./host";
import { copy, deliver, download } from "./notebook";
import { Overlay } from "./overlay";
import { html } from "./svg";

const REGIONS = ["banner", "toolbar", "chart", "side", "verdict", "tabs", "progress"];

type Reply = { ticket: string; kind: string; text: string; name: string; position: number };

function render({ model: host, el }: { model: Host; el: HTMLElement }): () => void {
  const removal = new AbortController();
  const view = Math.random().toString(36).slice(2);
  let sent = 0;
  let unanswered = "";
  const showBusy = () => el.setAttribute("aria-busy", `${Boolean(unanswered || host.get("busy"))}`);
  const send = (message: Message) => {
    const ticket = `${view}.${++sent}`;
    host.send({ ...message, ticket });
    unanswered = ticket;
    showBusy();
  };

  el.classList.add("nl-page", "mathjax_ignore", "tex2jax_ignore");
  // The still picture is for readers who have no live widget.
  html(el, "style", "", `.nl-picture-${host.get("owner")} { display: none !important }`);
  const regions = Object.fromEntries(REGIONS.map((name) => [name, html(el, "div", `nl-${name}`)]));
  regions.verdict.setAttribute("aria-live", "polite");
  const overlay = new Overlay(regions.chart, el, send);
  wireControls(el, send);

  const markup: Record<string, string> = {};
  const drawRegions = (force: boolean) => {
    for (const name of REGIONS.filter((name) => name !== "chart")) {
      const wanted = host.get<string>(name);
      if (force || wanted !== markup[name]) show(regions[name], wanted);
      markup[name] = wanted;
    }
  };
  let handled = "";
  let due = false;
  const draw = () => {
    due = false;
    // After any edit the controls are put right, even if the edit was refused and changed nothing.
    drawRegions(handled !== host.get("handled"));
    handled = host.get("handled");
    fitEquation(regions.side);
    if (handled === unanswered) unanswered = "";
    showBusy();
    overlay.update(host.get("scene"), host.get("rows"), !unanswered);
  };
  const drawSoon = () => {
    if (!due) queueMicrotask(draw);
    due = true;
  };
  for (const name of ["banner", "toolbar", "side", "verdict", "tabs", "scene", "rows", "handled"]) {
    listen(host, `change:${name}`, drawSoon, removal.signal);
  }
  listen(host, "change:busy", showBusy, removal.signal);
  listen(host, "change:progress", () => drawRegions(false), removal.signal);

  const answer = async ({ ticket, kind, text, name, position }: Reply) => {
    if (kind === "light") return overlay.lightRow(position);
    if (!ticket.startsWith(`${view}.`)) return;
    if (kind === "download") return download(text, name);
    const how = await (kind === "cell" ? deliver(host, el, text) : copy(text));
    send({ do: "delivered", how });
  };
  listen(host, "msg:custom", answer, removal.signal);

  const unlight = ({ target }: Event) => {
    if (target instanceof Element && target.matches(".nl-residual-figures")) overlay.lightRow(-1);
  };
  document.addEventListener("pointerleave", unlight, { capture: true, signal: removal.signal });

  const sizes = new ResizeObserver(() => {
    fitEquation(regions.side);
    overlay.layOut();
  });
  sizes.observe(regions.chart);
  draw();
  host.send({ do: "appear" });
  return () => {
    removal.abort();
    sizes.disconnect();
  };
}

export default { render };
