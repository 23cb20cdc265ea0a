// Writing with a key-value cache: against transformers, against reading the whole text, and by chance.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { drawToken } from '../../src/evaluation/decoding/sampling.ts';
import { inProcessProject } from '../support/in-process.ts';
import { GENERATED, predictorOf, tiny, writtenLike } from '../support/predicting.ts';

const CASES = Object.entries(GENERATED.models).flatMap(([name, cases]) =>
  cases.map(({ texts, ...settings }) => [name, settings, texts]),
);

test.each(CASES)(
  '%s with %j writes for a batch what transformers writes for each prompt',
  async (name, settings, texts) => {
    expect(await writtenLike(tiny(name), GENERATED, settings)).toEqual(texts);
  },
);

test('a conversation in JSON Lines goes through the chat template', async () => {
  const { prompts, maxLength, models } = GENERATED;
  const predict = await predictorOf(tiny('llama-tied'));
  const lines = prompts.map((content) => JSON.stringify({ messages: [{ role: 'user', content }] }));
  const written = await predict('chats.jsonl', lines.join('\n'), { maxLength });
  expect(written.map(({ text }) => text)).toEqual(models['llama-tied'].find(({ chat }) => chat).texts);
  await expect(predict('bad.jsonl', '{"messages": [{"role": "user"}]}')).rejects.toThrow(/line 1: .*content/);
});

describe('sampling', () => {
  const shares = [0.1, 0.4, 0.05, 0.3, 0.15];
  test.each([
    [{ temperature: 1 }, shares],
    [{ temperature: 0.5 }, shares.map((share) => share ** 2)],
    [{ temperature: 1, topK: 2 }, [0, 0.4, 0, 0.3, 0]],
    [{ temperature: 1, topP: 0.75 }, [0, 0.4, 0, 0.3, 0.15]],
    // Of the three that are left, the first two have 82%.
    [{ temperature: 1, topK: 3, topP: 0.75 }, [0, 0.4, 0, 0.3, 0]],
  ])('with %j draws each token as often as it should', (sampling, weights) => {
    const counts = shares.map(() => 0);
    for (const at of range(1000))
      counts[drawToken(Float32Array.from(shares, Math.log), sampling, () => (at + 0.5) / 1000)]++;
    const total = weights.reduce((a, b) => a + b);
    expect(counts.map((count) => count / 1000)).toEqual(
      weights.map((weight) => expect.closeTo(weight / total, 2)),
    );
  });

  test('never draws a token that is ruled out', () => {
    const logits = Float32Array.of(-Infinity, 0, -Infinity);
    expect([() => 0, randomStream(1)].map((random) => drawToken(logits, { temperature: 1 }, random))).toEqual(
      [1, 1],
    );
  });

  test("depends on the seed and the sample's place, and not on its batch", async () => {
    const predict = await predictorOf(tiny('gpt2-causal'));
    const texts = async (options) =>
      (await predict('prompts.txt', 'The\nThe\nOnce upon a time\nThe', { maxLength: 20, ...options })).map(
        ({ text }) => text,
      );
    const drawn = await texts({ sample: true });
    expect(new Set(drawn).size).toBe(4);
    expect(await texts({ sample: true, batchSize: 1 })).toEqual(drawn);
    expect(await texts({ sample: true, seed: 1 })).not.toEqual(drawn);
    expect(await texts({ topK: 1 })).toEqual(await texts({}));
  });
});

test.each([
  ['The', { beam: 2, topK: 5 }, undefined, '`beam` searches for the best text'],
  ['The', { seed: 1 }, undefined, '`seed` is for sampling'],
  ['The', { topP: 2 }, undefined, '`topP` must be at most 1'],
  ['The', { chat: true }, undefined, 'no chat template'],
  ['The', {}, { bad_words_ids: [[1]] }, 'sets `bad_words_ids`'],
  [`The\n${'~ '.repeat(64)}`, {}, undefined, /line 2: A prompt of \d+ tokens leaves no room.* 64/],
])('%j with %j and %j is refused', async (prompts, options, config, message) => {
  const predict = await predictorOf(tiny('gpt2-causal'), { config });
  await expect(predict('prompts.txt', prompts, options)).rejects.toThrow(message);
});

test('validate writes from the prompts of the data, or from the start of each text', async () => {
  const { prompts, maxLength, models } = GENERATED;
  const files = { 'prompts.txt': prompts.join('\n'), 'answers.txt': 'one\ntwo\nthree\nfour' };
  const writing = (data, more) => ({ type: 'validate', model: 'net', data, split: 'train', ...more });
  const report = await inProcessProject(files).run({
    pairs: {
      type: 'loadData',
      format: 'parallelText',
      splits: { train: { inputs: 'prompts.txt', targets: 'answers.txt' } },
    },
    lines: { type: 'loadData', format: 'text', splits: { train: 'prompts.txt' } },
    net: { type: 'buildModel', weights: tiny('gpt2-causal') },
    few: writing('pairs', { metrics: { type: 'texts', count: 2 }, decode: { maxLength, beam: 3 } }),
    starts: writing('lines', { metrics: 'texts', decode: { promptLength: 3, maxLength: 2 } }),
  });
  const textsOf = (id) => readFileSync(report.path(id, 'texts'), 'utf8').trim().split('\n').map(JSON.parse);
  const { texts } = models['gpt2-causal'][1];
  expect(textsOf('few')).toEqual(
    ['one', 'two'].map((wanted, sample) => ({
      sample,
      prompt: prompts[sample],
      written: texts[sample],
      wanted,
    })),
  );
  for (const { sample, prompt, wanted } of textsOf('starts')) {
    expect(prompt + wanted).toBe(prompts[sample]);
    expect([prompt, wanted]).not.toContain('');
  }
});
