import { expect, test } from 'vitest';
import { compiledCache } from '../../src/compute/runtimes/cache.ts';

test('only idle values are disposed of, the least recently used first, and each once', () => {
  const disposed = [];
  const cache = compiledCache(2, ({ key }) => disposed.push(key));
  const use = (key, user) => cache.get(key, user) ?? cache.set(key, user, { key });
  const busy = {};
  const held = use('held', busy);
  for (const key of ['held', 'a', 'b', 'a', 'c']) {
    const user = {};
    use(key, user);
    cache.release(user);
  }
  expect(disposed).toEqual(['b']);
  cache.disposeIdle();
  expect(disposed.toSorted()).toEqual(['a', 'b', 'c']);
  expect(use('held', busy)).toBe(held);
});
