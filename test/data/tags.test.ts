// Words with a tag each, from CoNLL files and from tables.
import { parquetWriteBuffer } from 'hyparquet-writer';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { storedText, storedTexts } from '../../src/data/modalities/texts.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { storedSplit } from '../../src/nodes/load-data/splits.ts';
import { inProcessProject } from '../support/in-process.ts';

const SENTENCES = [
  { words: ['Zoë', 'left', 'New', 'York'], tags: ['B-PER', 'O', 'B-LOC', 'I-LOC'] },
  { words: ['#', '#1', '"'], tags: ['O', 'O', 'O'] },
];
const NAMES = ['O', 'B-PER', 'B-LOC', 'I-LOC'];

const conll = (line, above = '') =>
  SENTENCES.map(
    ({ words, tags }) => above + words.map((word, at) => `${line(word, tags[at], at)}\n`).join(''),
  ).join('\n');
const PLAIN = conll((word, tag) => `${word} ${tag}`);
const universal = (number, word, tag) => [number, word, '_', tag, ...Array(6).fill('_')].join('\t');
const jsonl = (objects) => objects.map((object) => `${JSON.stringify(object)}\n`).join('');
const NUMBERED = SENTENCES.map(({ words, tags }) => ({ words, tags: tags.map((tag) => NAMES.indexOf(tag)) }));
const table = (type, more) => ({ format: { type, text: 'words', ...more }, target: 'tags' });

function parquet() {
  const list = (name, element) => [
    { name, repetition_type: 'OPTIONAL', converted_type: 'LIST', num_children: 1 },
    { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
    { name: 'element', repetition_type: 'OPTIONAL', ...element },
  ];
  const schema = [
    { name: 'root', num_children: 2 },
    ...list('words', { type: 'BYTE_ARRAY', converted_type: 'UTF8' }),
    ...list('tags', { type: 'INT64' }),
  ];
  const columnData = [
    { name: 'words', data: NUMBERED.map(({ words }) => words) },
    { name: 'tags', data: NUMBERED.map(({ tags }) => tags.map(BigInt)) },
  ];
  return new Uint8Array(parquetWriteBuffer({ columnData, schema }));
}

async function load(content, options = { format: 'conll' }) {
  const project = inProcessProject({ train: content, other: 'Rome B-CITY\n' });
  const report = await project.attempt({
    data: { type: 'loadData', splits: { train: 'train' }, ...options },
  });
  const { error } = report.step('data');
  return error ?? storedSplit(openStore(project.path('artifacts')), report.digest('data', 'train'));
}

test.each([
  ['two columns', PLAIN],
  [
    'CoNLL-2003',
    `-DOCSTART- -X- -X- O\n\n${conll((word, tag) => `${word} NN B-NP ${tag}`, '# sent_id = 1\n')}\n\n`,
  ],
  ['tabs and CRLF', conll((word, tag) => `${word}\t${tag}`, '# id 7\tdomain=en\n').replaceAll('\n', '\r\n')],
  [
    'CoNLL-U',
    conll((word, tag, at) => universal(at + 1, word, tag), `# newpar\n${universal('1-2', 'du', '_')}\n`),
  ],
  [
    'columns by number',
    conll((word, tag) => `x ${tag} ${word}`),
    { format: { type: 'conll', word: 3, tag: 2 } },
  ],
  ['JSON Lines', jsonl(SENTENCES), table('jsonl')],
  ['Parquet with numbered tags', parquet(), table('parquet', { labels: NAMES })],
])('tagged words are read from %s', async (_, content, options) => {
  const split = await load(content, options);
  expect(split.targets, split).toEqual({ kind: 'tags', names: NAMES.toSorted() });
  const stored = split.read(range(split.count));
  const found = stored.map(({ tokens, targets }) => ({
    words: storedTexts(tokens).words,
    tags: Array.from(targets[0].values, (tag) => split.targets.names[tag]),
  }));
  expect(found).toEqual(SENTENCES);
  expect(stored.map(({ tokens }) => storedText(tokens))).toEqual(['Zoë left New York', '# #1 "']);
});

test.each([
  ['train, line 2, has 1 column, but the first word has 2', PLAIN.replace('left O', 'left')],
  ['column 1 would hold both', 'Zoë,B-PER\n'],
  ['there is no column 3', PLAIN, { format: { type: 'conll', tag: 3 } }],
  [
    'other, line 1 has the tag "B-CITY", which train lacks',
    PLAIN,
    { format: 'conll', splits: { train: 'train', test: 'other' } },
  ],
  ['line 1 has 2 words and 1 tag', jsonl([{ words: ['a', 'b'], tags: ['O'] }]), table('jsonl')],
  ['line 1 has a word with no tag', jsonl([{ words: ['a'], tags: [null] }]), table('jsonl')],
  ['must be a list of words', jsonl([{ words: 'a', tags: ['O'] }]), table('jsonl')],
  ['names the numbers from 0 to 1', jsonl(NUMBERED), table('jsonl', { labels: ['O', 'B-PER'] })],
])('they are refused with: %s', async (message, content, options) => {
  expect(await load(content, options)).toContain(message);
});
