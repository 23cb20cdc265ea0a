// Each family and task on a tiny checkpoint, against what transformers and timm make of it.
import { join } from 'node:path';
import { test } from 'vitest';
import { expectedOf, expectWithinTolerance, PRETRAINED, parityOf, TINY } from '../support/parity.ts';

test.each(TINY)('%s has the same inputs, logits and 10 losses as in its own library', async (name) => {
  const gaps = await parityOf(join(PRETRAINED, name), expectedOf(name));
  expectWithinTolerance(gaps);
});
