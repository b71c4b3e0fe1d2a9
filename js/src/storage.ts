// Keeps the widget's work in the browser, where it outlives the kernel. It holds no data.
const PREFIX = "nlwidgets:";
const MOST_RECORDS = 60;

/** Each entry is the time at which it was kept, a space, and the record. */
export function recall(key: string): string | null {
  try {
    return localStorage.getItem(PREFIX + key)?.replace(/^\d+ /, "") ?? null;
  } catch {
    return null;
  }
}

function forgetOldest(): void {
  const time = (key: string) => Number.parseInt(localStorage.getItem(key) ?? "0", 10);
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  keys.sort((a, b) => time(b) - time(a));
  for (const key of keys.slice(MOST_RECORDS - 1)) localStorage.removeItem(key);
}

/** Whether it is kept. A browser may forbid storage, or have no room. */
export function keep(key: string, record: string): boolean {
  try {
    if (recall(key) === null) forgetOldest();
    localStorage.setItem(PREFIX + key, `${Date.now()} ${record}`);
    return true;
  } catch {
    return false;
  }
}
