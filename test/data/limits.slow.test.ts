// These unpack hundreds of megabytes before they reach their limit.
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { refusal } from './support.ts';

test.each([
  ['csv', 20_000, 'a.gz unpacks to more than 1,000,000,000 bytes'],
  ['jsonl', 51, 'a.gz, line 1, is longer than 50,000,000 characters'],
  ['jsonl', 201, 'a.gz, line 1, is longer than 200,000,000 characters'],
  [{ type: 'text', length: 8 }, 201, 'a.gz, line 1, is longer than 200,000,000 characters'],
  ['text', 101, 'a.gz, line 1, is longer than 50,000,000 characters', 'é'],
])('%j refuses a line of %i MB', async (format, megabytes, message, letter = '77') => {
  const file = Buffer.concat(Array(megabytes).fill(gzipSync(letter.repeat(5e5))));
  expect(await refusal({ 'a.gz': file }, { format, splits: { train: 'a.gz' } })).toContain(message);
});
