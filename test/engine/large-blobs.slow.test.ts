// A file of tensors beyond what Node reads or hashes at once. bench/large.js measures a whole model of this size.
import { expect, test } from 'vitest';
import { startStep } from '../../src/engine/running-step.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { openStored, tensorsFile } from '../../src/nodes/shared/tensor-files.ts';
import { deferred, floats, zeros } from '../../src/tensors/arrays.ts';
import { createProject } from '../support/project.ts';

test('a save of over 2 GiB, most of it one tensor, is written and read back', async () => {
  const store = openStore(createProject().path('artifacts'));
  const spec = { store, key: 'a'.repeat(64), inputs: {} };
  const step = startStep(spec as never, new AbortController().signal, () => undefined);
  const shape = [2 ** 29 + 3];
  function large() {
    const array = zeros(shape);
    array.values[2 ** 29 + 2] = 7;
    return array;
  }
  const tensors = { large: deferred({ shape, dtype: 'float32' }, large), small: floats([2], [1, 2]) };
  await step.save({ 'optimizer.safetensors': tensorsFile(tensors) });

  const saved = openStored(store, step.saved().optimizer);
  expect(saved.small.load()).toEqual(tensors.small);
  expect([...saved.large.load().values.subarray(-2)]).toEqual([0, 7]);
});
