// The tokenizers of published models, against transformers. PIPE_TEST_PYTHON names a Python that has that.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { FIXTURES } from '../support/project.ts';
import { type Records, recordOf } from './tokenizer-records.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;

const MODELS = [
  'google-bert/bert-base-uncased',
  'google-bert/bert-base-cased',
  'distilbert/distilbert-base-uncased-finetuned-sst-2-english',
  'dslim/bert-base-NER',
  'FacebookAI/roberta-base',
  'FacebookAI/xlm-roberta-base',
  'openai-community/gpt2',
  'HuggingFaceTB/SmolLM2-135M-Instruct',
  'google-t5/t5-small',
  'google/flan-t5-small',
  'sentence-transformers/all-MiniLM-L6-v2',
];

const RECORD = `
import json, sys
from huggingface_hub import snapshot_download
from reference import records
files = ["config.json", "tokenizer*.json", "*tokens*.json", "vocab.*", "merges.txt", "chat_template.jinja"]
print(json.dumps(records([snapshot_download(name, allow_patterns=files) for name in sys.argv[1:]])))`;

describe.skipIf(!PYTHON)(
  PYTHON ? 'real tokenizers' : 'real tokenizers (skipped: set PIPE_TEST_PYTHON)',
  () => {
    let records: Records;
    beforeAll(() => {
      const cwd = join(FIXTURES, 'tokenizers');
      records = JSON.parse(execFileSync(PYTHON, ['-B', '-c', RECORD, ...MODELS], { cwd, encoding: 'utf8' }));
    }, 600_000);

    test.each(MODELS)('%s encodes and decodes awkward text as transformers does', (name) => {
      const [folder, expected] = Object.entries(records.expected)[MODELS.indexOf(name)];
      expect(recordOf(folder, records.given)).toEqual(expected);
    });
  },
);
