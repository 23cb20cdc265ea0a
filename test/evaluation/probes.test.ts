import { expect, test } from 'vitest';
import { chunks, range } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { keepInScratchFile } from '../../src/evaluation/evaluators/feature-file.ts';
import { evaluators } from '../../src/evaluation/evaluators/index.ts';
import { seeded } from '../support/data.ts';
import { floatsOf, intsOf, runtimeNamed } from '../support/numbers.ts';
import { createProject } from '../support/project.ts';

const labelled = (points, labels) =>
  keepInScratchFile(createProject().path('features'), chunks(points, 7).map(floatsOf), intsOf(labels));

/** Also gives the scores that the runtime computed, and the most samples that it was given at once. */
async function evaluate(choice, fit, tested, blockSize = 1000) {
  const onnx = await runtimeNamed('onnx');
  const [scores, sizes] = [[], []];
  const open = (variables, options) => {
    const session = onnx.open(variables, options);
    const run = async (program, inputs) => {
      const { features, known } = { ...variables, ...inputs };
      sizes.push(...[features, known].flatMap((array) => array?.shape[0] ?? []));
      const results = await session.run(program, inputs);
      for (const score of results.scores?.values ?? []) scores.push(score);
      return results;
    };
    return { ...session, run };
  };
  const trial = { fit: await fit, tests: [await tested], classes: 2, blockSize, random: randomStream(1) };
  const [{ metrics }] = await evaluators
    .create(evaluators.choose(choice))
    .evaluate({ ...trial, runtime: { open } });
  return { ...metrics, scores, largest: Math.max(...sizes) };
}

const accuracyOf = async (...given) => (await evaluate(...given)).accuracy;

test('knn goes by angle, and lets nearer samples count for more', async () => {
  const at = (degrees, length = 1) =>
    [Math.cos, Math.sin].map((part) => length * part((degrees * Math.PI) / 180));
  const fit = labelled([at(0, 100), at(30), at(-30), at(180)], [1, 0, 0, 1]);
  const isCalledOne = (options) => accuracyOf({ type: 'knn', ...options }, fit, labelled([at(0)], [1]));
  // The two at 30 degrees outvote the nearest once 2·exp((cos 30° − 1) / temperature) > 1, from 0.193 up.
  expect([
    await isCalledOne({ k: 3, temperature: 0.19 }),
    await isCalledOne({ k: 3, temperature: 0.2 }),
  ]).toEqual([1, 0]);
  expect([await isCalledOne({ k: 1, temperature: 9 }), await isCalledOne({ k: 99, temperature: 9 })]).toEqual(
    [1, 0],
  );
});

test('linearProbe finds a line at any scale and offset, and nothing where there is none', async () => {
  const random = seeded(1);
  const points = range(400).map(() => [2 * random() - 1, 2 * random() - 1, 0]);
  const probe = (labelOf, move = (value) => value) => {
    const part = (rows) =>
      labelled(
        rows.map((row) => row.map(move)),
        rows.map((row) => +labelOf(...row)),
      );
    return accuracyOf('linearProbe', part(points.slice(0, 200)), part(points.slice(200)));
  };
  const line = (x, y) => x + y > 0.2;
  expect(await probe(line)).toBeGreaterThan(0.95);
  expect(await probe(line, (value) => 5 + value / 1000)).toBeGreaterThan(0.95);
  expect(await probe((x, y) => x * y > 0)).toBeLessThan(0.7);
});

const random = seeded(2);
const noisy = (count) => {
  const points = range(count).map(() => range(3).map(() => 2 * random() - 0.7));
  return labelled(
    points,
    points.map(([x, y]) => +(x + y + random() > 1)),
  );
};

test('linearProbe learns the same weights from blocks as from the whole split', async () => {
  const [probe, fit, tested] = [{ type: 'linearProbe', steps: 20 }, await noisy(700), await noisy(300)];
  const [whole, inBlocks] = [await evaluate(probe, fit, tested), await evaluate(probe, fit, tested, 300)];
  expect([whole.largest, inBlocks.largest]).toEqual([700, 300]);
  expect(inBlocks.scores).toEqual(whole.scores.map((score) => expect.closeTo(score, 4)));
});

test('knn finds the same neighbours in blocks, and of equal ones the earlier', async () => {
  const [fit, tested] = [await noisy(700), await noisy(600)];
  const [whole, inBlocks] = [await evaluate('knn', fit, tested), await evaluate('knn', fit, tested, 300)];
  expect([whole.largest, inBlocks.largest]).toEqual([700, 300]);
  expect(inBlocks.accuracy).toBe(whole.accuracy);
  const twins = labelled(
    [
      [0, 1],
      [1, 0],
      [1, 0],
    ],
    [0, 1, 0],
  );
  expect(await accuracyOf({ type: 'knn', k: 1 }, twins, labelled([[1, 0]], [1]), 2)).toBe(1);
});

test("a plugin's evaluator gets a split whole or in chunks", async () => {
  const split = await labelled(
    range(10).map((row) => [row, -row]),
    range(10),
  );
  const seen = Array.from(split.chunks(4), ({ features, labels }) => [
    [...features.values],
    [...labels.values],
  ]);
  expect(seen).toEqual(chunks(range(10), 4).map((rows) => [rows.flatMap((row) => [row, -row]), rows]));
  expect(split.features).toEqual(floatsOf(range(10).map((row) => [row, -row])));
});
