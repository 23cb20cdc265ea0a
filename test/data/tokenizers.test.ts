// Pretrained tokenizers, against what test/fixtures/tokenizers/make.py recorded from transformers.
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { chatPrompt } from '../../src/data/text/chat.ts';
import { pretrainedColumn, tokenizerFiles } from '../../src/data/text/pretrained.ts';
import { tokenizerOf } from '../../src/data/text/tokenizers.ts';
import { createProject, FIXTURES } from '../support/project.ts';
import { type Records, recordOf } from './tokenizer-records.ts';

const FOLDER = join(FIXTURES, 'tokenizers');
const { given, expected }: Records = JSON.parse(readFileSync(join(FOLDER, 'expected.json'), 'utf8'));

test.each(Object.keys(expected))('%s encodes and decodes awkward text as transformers does', (name) => {
  expect(recordOf(join(FOLDER, name), given)).toEqual(expected[name]);
});

test.each(['vocab-txt', 'prefixed-bpe'])(
  'the files that are written for %s give the same tokenizer',
  (name) => {
    const project = createProject(tokenizerFiles(pretrainedColumn(join(FOLDER, name), name)));
    expect(recordOf(project.folder, given)).toEqual(expected[name]);
  },
);

/** A copy of a fixture's column, with some files replaced or, by null, removed. */
function changed(name, files) {
  const project = createProject({});
  cpSync(join(FOLDER, name), project.folder, { recursive: true });
  for (const [file, content] of Object.entries(files))
    if (content === null) rmSync(project.path(file));
    else project.write({ [file]: content });
  return pretrainedColumn(project.folder, 'net');
}

test.each([
  [
    { 'vocab.txt': null, 'spiece.model': 'x' },
    /only spiece.model, which is for SentencePiece.*save_pretrained/,
  ],
  [{ 'vocab.txt': null }, /net has no tokenizer:/],
  [{ 'tokenizer_config.json': '{"tokenizer_class": "BertJapaneseTokenizer"}' }, /BertJapaneseTokenizer/],
  [{ 'tokenizer_config.json': '{"split_special_tokens": true}' }, /sets `split_special_tokens`/],
  [{ 'tokenizer_config.json': '{"do_lower_case": "no"}' }, /tokenizer_config.json of net: `do_lower_case`/],
  [{ 'tokenizer.json': '{"model": {"vocab": {' }, /tokenizer.json of net is not JSON/],
  [{ 'tokenizer.json': '{"model": {"vocab": {}, "dropout": 0.1}}' }, /sets `dropout`/],
])('a folder with %j is refused', (files, message) => {
  expect(() => changed('vocab-txt', files)).toThrow(message);
});

test('what the library cannot build or encode is an error, and the tokenizer goes on working', () => {
  const unknown = changed('prefixed-bpe', { 'tokenizer.json': '{"model": {"type": "Novel", "vocab": {}}}' });
  expect(() => tokenizerOf(unknown).encode('a')).toThrow('The tokenizer failed');
  const stripped =
    '{"normalizer": {"type": "Precompiled", "precompiled_charsmap": null}, "model": {"vocab": []}}';
  const column = changed('prefixed-bpe', { 'tokenizer.json': stripped });
  expect(() => tokenizerOf(column).encode('a')).toThrow('`precompiled_charsmap` is empty');
  const model = { type: 'WordLevel', vocab: { a: 0 }, unk_token: '?' };
  const { encode } = tokenizerOf(changed('prefixed-bpe', { 'tokenizer.json': JSON.stringify({ model }) }));
  expect(() => encode('b')).toThrow('Missing [UNK] token');
  expect(encode('a')).toEqual([0]);
});

test("a chat template's own refusal is passed on, and a missing template is named", () => {
  const messages = [{ role: 'assistant', content: 'Hi.' }];
  expect(() => chatPrompt(changed('prefixed-bpe', {}), messages)).toThrow('Roles must alternate.');
  expect(() => chatPrompt(changed('vocab-txt', {}), messages)).toThrow('has no chat template');
});
