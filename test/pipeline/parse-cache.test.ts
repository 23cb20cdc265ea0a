import { expect, test, vi } from 'vitest';
import { openStore } from '../../src/engine/store/store.ts';
import { parseYaml } from '../../src/pipeline/yaml/parse.ts';
import { createParseCache } from '../../src/pipeline/yaml/parse-cache.ts';
import { createProject } from '../support/project.ts';

vi.mock('../../src/pipeline/yaml/parse.ts', { spy: true });

test('a large file is parsed once, to the same tree and places, and again when it changes', async () => {
  const store = openStore(createProject().path('artifacts'));
  const text = `# ${'x'.repeat(10_000)}\na: &a {n: [1, .nan, -.inf, "1", null, true], items: [], entries: {}}\nb: {<<: *a, 2: é}\n`;
  async function parse(given) {
    const cache = createParseCache();
    const tree = cache.parse({ name: 'p.yaml', text: given, folder: '.' }, 'p.yaml', store.folder);
    await cache.save(store);
    return tree;
  }
  const first = await parse(text);
  expect(await parse(text)).toEqual(first);
  expect(parseYaml).toHaveBeenCalledTimes(1);
  expect((await parse(text.replace('é', 'e'))).entries.get('b').value.entries.get('2').value.value).toBe('e');
});
