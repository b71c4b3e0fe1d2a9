// The one way to the clipboard. Safari lets a page write there only inside a click, long before the
// kernel has answered, so the click writes a promise, and the answer keeps it.

const TEXT = "text/plain";

/** For a page that is served without HTTPS, or in a frame that is denied the clipboard. */
function copyBySelection(text: string): boolean {
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData(TEXT, text);
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  window.addEventListener("copy", fill, true);
  try {
    return document.execCommand("copy");
  } finally {
    window.removeEventListener("copy", fill, true);
  }
}

/** Anything but text comes from the kernel in base 64. */
export function blobOf(content: string, type: string): Blob {
  const isText = type.startsWith("text/");
  const part = isText ? content : Uint8Array.from(atob(content), (one) => one.charCodeAt(0));
  return new Blob([part], { type });
}

const succeeds = (attempt: () => Promise<unknown>) =>
  new Promise((done) => done(attempt())).then(
    () => true,
    () => false,
  );

export class Clipboard {
  private promised?: {
    type: string;
    keep(blob: Blob): void;
    fail(): void;
    isWritten: Promise<boolean>;
  };

  /** Call inside the click whose answer will be given to `write`. */
  promise(type: string): void {
    this.withdraw();
    const blob = new Promise<Blob>((keep, fail) => {
      this.promised = { type, keep, fail, isWritten: Promise.resolve(false) };
    });
    blob.catch(() => {});
    const write = () => navigator.clipboard.write([new ClipboardItem({ [type]: blob })]);
    if (this.promised) this.promised.isWritten = succeeds(write);
  }

  /** Nothing is coming, so the clipboard keeps what it holds. */
  withdraw(): void {
    this.promised?.fail();
    this.promised = undefined;
  }

  /** "shown" means that the page must offer the content in some other way. */
  async write(content: string): Promise<"copied" | "shown"> {
    const { promised } = this;
    const type = promised?.type ?? TEXT;
    this.promised = undefined;
    promised?.keep(blobOf(content, type));
    if (await promised?.isWritten) return "copied";
    if (type !== TEXT) return "shown";
    const isWritten = await succeeds(() => navigator.clipboard.writeText(content));
    return isWritten || copyBySelection(content) ? "copied" : "shown";
  }
}
