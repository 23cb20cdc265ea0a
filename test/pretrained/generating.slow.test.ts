// Real models write what they write in transformers. PIPE_TEST_PYTHON names a Python that has it.
import { execFileSync } from 'node:child_process';
import { beforeAll, describe, expect, test } from 'vitest';
import { checkpointFolder } from '../../src/engine/hub/index.ts';
import { tiny, writtenLike } from '../support/predicting.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;
const MODELS = ['openai-community/gpt2', 'HuggingFaceTB/SmolLM2-135M-Instruct', 'google/flan-t5-small'];

describe.skipIf(!PYTHON)('as in transformers', () => {
  const folders = {};
  let theirs;
  beforeAll(async () => {
    for (const name of MODELS) folders[name] = await checkpointFolder(`hf:${name}`);
    const words = [tiny('generate.py'), ...Object.values(folders)];
    theirs = JSON.parse(execFileSync(PYTHON, words, { encoding: 'utf8' }));
  });

  test.each(MODELS)('%s writes the same texts, greedily and with a beam', async (name) => {
    for (const { texts, ...settings } of theirs.models[folders[name]])
      expect(await writtenLike(folders[name], theirs, settings), JSON.stringify(settings)).toEqual(texts);
  });
});
