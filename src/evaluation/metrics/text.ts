// Metrics of the text that a model writes. Words are what lies between spaces, whatever the model's tokens are.
import { distance } from 'fastest-levenshtein';
import * as z from 'zod';
import { mean, range, unique } from '../../common/collections.ts';
import { count } from '../../common/schema.ts';
import type { Column } from '../../data/columns.ts';
import { wordsOf } from '../../data/text/tokenizers.ts';
import { metrics, ratioMetric } from './metric.ts';

const ORDERS = 4;

function textOf(tokens: readonly string[], column: Column): string {
  return tokens.join(column.kind === 'text' ? column.separator : ' ');
}

function wordsIn(tokens: readonly string[], column: Column): string[] {
  return wordsOf(textOf(tokens, column));
}

function nGrams(tokens: readonly string[], order: number): Map<string, number> {
  const counts = new Map<string, number>();
  for (const start of range(Math.max(0, tokens.length - order + 1))) {
    const gram = JSON.stringify(tokens.slice(start, start + order));
    counts.set(gram, (counts.get(gram) ?? 0) + 1);
  }
  return counts;
}

metrics.define({
  type: 'bleu',
  version: 1,
  description: "Corpus BLEU from 0 to 100, as sacreBLEU's with `tokenize: none`.",
  options: {
    smoothing: z
      .enum(['exp', 'none'])
      .default('exp')
      .describe(
        'With `exp`, an n-gram order with no match counts a little. With `none`, it makes the score 0.',
      ),
  },
  create: ({ smoothing }) => ({
    reports: { bleu: 'max' },
    takes: ['text'],
    decodes: true,
    start(column) {
      const orders = range(ORDERS).map(() => ({ matched: 0, total: 0 }));
      let wantedLength = 0;
      return {
        add({ texts = [] }) {
          for (const pair of texts) {
            const [written, wanted] = [wordsIn(pair.written, column), wordsIn(pair.wanted, column)];
            wantedLength += wanted.length;
            for (const [index, order] of orders.entries()) {
              const allowed = nGrams(wanted, index + 1);
              for (const [gram, times] of nGrams(written, index + 1)) {
                order.matched += Math.min(times, allowed.get(gram) ?? 0);
                order.total += times;
              }
            }
          }
        },
        result() {
          let misses = 0;
          const logs = orders.map(({ matched, total }) =>
            Math.log((matched || (smoothing === 'exp' ? 2 ** -++misses : 0)) / total),
          );
          const brevity = Math.min(1, Math.exp(1 - wantedLength / orders[0].total));
          const isEmpty = orders[0].matched === 0 || orders[ORDERS - 1].total === 0;
          return { metrics: { bleu: isEmpty ? 0 : 100 * brevity * Math.exp(mean(logs)) } };
        },
      };
    },
  }),
});

/** Levenshtein's distance between lists of tokens. The library compares characters, so each token becomes one. */
function editDistance(written: readonly string[], wanted: readonly string[]): number {
  const codes = new Map(unique(written).map((token, index) => [token, String.fromCharCode(index + 1)]));
  const spell = (tokens: readonly string[]): string =>
    tokens.map((token) => codes.get(token) ?? '\0').join('');
  return distance(spell(written), spell(wanted));
}

const UNITS: Record<string, (tokens: readonly string[], column: Column) => readonly string[]> = {
  token: (tokens) => tokens,
  word: wordsIn,
  character: (tokens, column) => [...textOf(tokens, column)],
};

for (const [unit, cut] of Object.entries(UNITS)) {
  const type = `${unit}ErrorRate`;
  metrics.define({
    type,
    version: 1,
    description: `The ${unit}s to insert, delete or replace, over the ${unit}s that were wanted.`,
    options: {},
    create: () => ({
      ...ratioMetric(type, 'min', ['text'], ({ texts = [] }, column) =>
        texts.map((pair) => {
          const wanted = cut(pair.wanted, column);
          return [editDistance(cut(pair.written, column), wanted), wanted.length];
        }),
      ),
      decodes: true,
    }),
  });
}

metrics.define({
  type: 'sequenceErrorRate',
  version: 1,
  description: 'The share of samples with any mistake.',
  options: {},
  create: () => ({
    ...ratioMetric('sequenceErrorRate', 'min', ['text'], ({ texts = [] }) =>
      texts.map(({ written, wanted }) => [+(editDistance(written, wanted) > 0), 1]),
    ),
    decodes: true,
  }),
});

metrics.define({
  type: 'texts',
  version: 2,
  description:
    'The output `texts`: JSON Lines of the number of each sample, its prompt, what the model wrote, and what was wanted. The report shows the first few.',
  options: {
    count: count.optional().describe('Lists only the first so many samples, which saves writing the others.'),
  },
  create: ({ count: most = Number.POSITIVE_INFINITY }) => ({
    reports: {},
    takes: ['text'],
    decodes: true,
    mostTexts: most,
    files: ['texts'],
    start() {
      const lines: string[] = [];
      return {
        add({ texts = [] }) {
          for (const { sample, whole } of texts) lines[sample] = `${JSON.stringify({ sample, ...whole })}\n`;
        },
        result: () => ({ files: { 'texts.jsonl': lines.filter(Boolean).slice(0, most).join('') } }),
      };
    },
  }),
});
