// What eviction must spare, on a store that is made by hand.
import { utimesSync } from 'node:fs';
import { expect, test } from 'vitest';
import { isDue } from '../../src/engine/eviction-due.ts';
import { createEvictor } from '../../src/engine/evictor.ts';
import { startStep } from '../../src/engine/running-step.ts';
import { hasBlob, writeBlob } from '../../src/engine/store/blobs.ts';
import { evict } from '../../src/engine/store/evict.ts';
import { allFeatures, featuresPath, writeFeatures } from '../../src/engine/store/features.ts';
import { collectGarbage } from '../../src/engine/store/gc.ts';
import { clearMarks, GC_LOCK, markReading, openLocks } from '../../src/engine/store/locks.ts';
import { recordPath, writeRecord } from '../../src/engine/store/records.ts';
import { initialise, openStore } from '../../src/engine/store/store.ts';
import { createProject } from '../support/project.ts';

const keyOf = (digit) => String(digit).repeat(64);

async function newStore() {
  const store = openStore(createProject().path('artifacts'));
  await initialise(store);
  return store;
}

const record = (store, digit, outputs, more) =>
  writeRecord(store, keyOf(digit), { outputs, ingredients: { files: {} }, ...more }, false);

/** Three entries of 100 bytes, of which the first was used longest ago. */
async function withFeatures(store) {
  for (const digit of [1, 2, 3]) {
    await writeFeatures(store, keyOf(digit), { values: await writeBlob(store, String(digit).repeat(100)) });
    utimesSync(featuresPath(store, keyOf(digit)), digit, digit);
  }
  return () => allFeatures(store).map((key) => Number(key[0]));
}

test("a save's blobs go, but not those that a result, another save or a step that is writing has too", async () => {
  const store = await newStore();
  const blobs = await Promise.all(['own', 'result', 'save', 'writing'].map((text) => writeBlob(store, text)));
  const garbage = blobs.map(({ digest }) => digest);
  const stepOf = (digit) => startStep({ store, key: keyOf(digit), inputs: {} }, undefined, () => undefined);
  await record(store, 1, { weights: blobs[1] });
  await stepOf(2).save({ weights: 'save' });
  await stepOf(3).write({ weights: 'writing' });
  expect(evict(store, { garbage, shortfall: 0 }).deferred).toContain(garbage[3]);
  expect(garbage.slice(1).map((digest) => hasBlob(store, digest))).toEqual([true, true, true]);

  clearMarks(store, keyOf(3));
  evict(store, { garbage, shortfall: 0 });
  expect(garbage.map((digest) => hasBlob(store, digest))).toEqual([false, true, true, false]);
});

test('features that pile up go in the order of their last use, and under a budget those in use only at the end', async () => {
  const store = await newStore();
  const left = await withFeatures(store);
  evict(store, { shortfall: 0, mostFeatures: 250 });
  expect(left()).toEqual([2, 3]);
  evict(store, { shortfall: 0, budget: 0, busySince: 2500 });
  expect(left()).toEqual([3]);
  evict(store, { shortfall: 0, budget: 0, busySince: 2500, isLast: true });
  expect(left()).toEqual([]);
});

test('on a short disk all features go that no step has open, however lately they were read', async () => {
  const store = await newStore();
  const left = await withFeatures(store);
  markReading(store, keyOf(9), [keyOf(1)]);
  evict(store, { shortfall: 1000, busySince: 0 });
  expect(left()).toEqual([1]);
  clearMarks(store, keyOf(9));
  evict(store, { shortfall: 1000, busySince: 0 });
  expect(left()).toEqual([]);
});

test('a large store is read again only for a large gain, unless the next epoch may not fit', () => {
  const situation = { gain: 1e6, effort: 1e5, isUrgent: false, hasExcess: true, isLast: false };
  const due = (more) => isDue({ ...situation, ...more });
  expect([{}, { isUrgent: true, gain: 0 }].map(due)).toEqual([false, false]);
  expect([{ gain: 1e9 }, { isUrgent: true }, { isLast: true }].map(due)).toEqual([true, true, true]);
});

test('Ctrl-C ends the wait for pipe gc, and an interrupted run still evicts if it need not wait', async () => {
  const store = await newStore();
  const left = await withFeatures(store);
  const [locks, stopping, warnings] = [await openLocks(store), new AbortController(), []];
  const { signal } = stopping;
  const warn = (message) => warnings.push(message);
  const evictor = createEvictor({ store, budget: 0, signal, locks: async () => locks, warn });
  const release = locks.tryLock([GC_LOCK]);
  const closing = evictor.close();
  setImmediate(() => stopping.abort());
  await closing;
  expect([left(), warnings]).toEqual([[1, 2, 3], []]);
  release();
  await evictor.close();
  expect(left()).toEqual([]);
  locks.close();
});

test('an old optimizer state goes only under a budget, and not while it is held', async () => {
  const store = await newStore();
  const optimizer = await writeBlob(store, 'slots');
  await record(store, 1, { optimizer });
  await record(store, 2, {}, { continues: keyOf(1) });
  const stays = (more) => evict(store, { shortfall: 1000, ...more }).freedBytes === 0;
  expect(stays({})).toBe(true);
  for (const name of [keyOf(1), optimizer.digest])
    expect(stays({ budget: 0, held: new Set([name]) })).toBe(true);
  expect(stays({ budget: 0 })).toBe(false);
});

test('gc --max-size removes features before a result that is older', async () => {
  const store = await newStore();
  await record(store, 4, { weights: await writeBlob(store, 'weights') });
  utimesSync(recordPath(store, keyOf(4)), 0, 0);
  const left = await withFeatures(store);
  expect(await collectGarbage(store, { maxSize: 150 })).toMatchObject({ records: 0, features: 2 });
  expect(left()).toEqual([3]);
});
