// Reads the CMU Pronouncing Dictionary, whose lines are such as `TOMATO(1)  T AH0 M AA1 T OW2`.
import { readFileSync } from 'node:fs';
import { defineReader } from 'pipe-ml';

/** A second pronunciation is listed as `WORD(1)`, and does not match. So no word can be in two splits. */
const PLAIN_ENTRY = /^([A-Z]+) +([A-Z0-2 ]+)$/;

export const cmudict = defineReader({
  type: 'cmudict',
  description:
    'Each word of the letters A to Z, and the phonemes of its first pronunciation, without stress.',
  create: () => ({
    *read({ inputs: file }) {
      for (const line of readFileSync(file.path, 'utf8').split(/\r?\n/)) {
        const [, word, phonemes] = PLAIN_ENTRY.exec(line) ?? [];
        if (!word) continue;
        yield {
          name: word,
          inputs: [{ kind: 'text', text: word.toLowerCase(), tokens: { type: 'characters' } }],
          target: { kind: 'text', text: phonemes.replace(/\d/g, ''), tokens: { type: 'words' } },
        };
      }
    },
  }),
});
