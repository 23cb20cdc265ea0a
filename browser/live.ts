// Under --watch, asks the server for the sections that have changed.
import { fromJson } from '../src/common/json.ts';
import type { Content } from '../src/report/content/index.ts';

const [POLL_MS, RETRY_MS] = [1000, 3000];
const NO_ANSWER = 'pipe report --watch is not answering, so this page is not kept up to date.';

/** `trouble` says why there is no news, for as long as that lasts. */
export async function follow(
  firstVersion: string,
  onNews: (changed: Partial<Content>, trouble?: string) => void,
): Promise<void> {
  let version = firstVersion;
  let trouble: string | undefined;

  async function ask(): Promise<void> {
    const response = await fetch(`content?${version}`);
    const [body, latest] = [await response.text(), response.headers.get('x-version') ?? ''];
    const before = trouble;
    trouble = response.ok ? undefined : body;
    if (trouble) return onNews({}, trouble);
    if (latest === version && !before) return;
    version = latest;
    // JSON gives null for a section that is no longer there.
    const changed = Object.entries(fromJson<object>(body)).map(([name, section]) => [
      name,
      section ?? undefined,
    ]);
    onNews(Object.fromEntries(changed));
  }

  for (;;) {
    await new Promise((wake) => setTimeout(wake, trouble ? RETRY_MS : POLL_MS));
    if (document.hidden) continue;
    await ask().catch(() => {
      trouble = NO_ANSWER;
      onNews({}, trouble);
    });
  }
}
