// What a report's file holds, for tests that need no browser.
import { fromJson } from '../../src/common/json.ts';

export function contentIn(page) {
  return fromJson(/<script type="application\/json"[^>]*>(.*?)<\/script>/s.exec(page)[1]);
}
