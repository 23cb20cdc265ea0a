// Real models write what they write in transformers. PIPE_TEST_PYTHON names a Python that has it.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { checkpointFolder } from '../../src/engine/hub/index.ts';
import { tiny, writtenLike } from '../support/predicting.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;

test
  .skipIf(!PYTHON)
  .each(['openai-community/gpt2', 'HuggingFaceTB/SmolLM2-135M-Instruct', 'google/flan-t5-small'])(
  '%s writes the same texts, greedily and with a beam',
  async (name) => {
    const folder = await checkpointFolder(`hf:${name}`);
    const theirs = JSON.parse(execFileSync(PYTHON, [tiny('generate.py'), folder], { encoding: 'utf8' }));
    for (const { texts, ...settings } of theirs.models[folder])
      expect(await writtenLike(folder, theirs, settings), JSON.stringify(settings)).toEqual(texts);
  },
);
