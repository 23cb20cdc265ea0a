// New files are read as the training files were, by a node's model and by the one that is exported.
import { expect, test } from 'vitest';
import { loadModel } from '../../src/api/model.ts';
import { range } from '../../src/common/collections.ts';
import { basics, inProcessProject } from '../support/in-process.ts';

const lines = (count, row) => `${range(count).map(row).join('\n')}\n`;
const cyrillic = (text) =>
  Buffer.from([...text].map((letter) => letter.charCodeAt(0) - (letter >= 'А' ? 0x350 : 0)));

async function trained(content, format, target) {
  const project = inProcessProject({ 'old.txt': content });
  const nodes = basics({
    data: { type: 'loadData', format: { type: 'csv', ...format }, splits: { train: 'old.txt' }, target },
    train: { epochs: 4, optimizer: { type: 'adam', lr: 0.05 } },
    ship: { type: 'export', model: 'train@last', to: 'model' },
  });
  await project.run(nodes);
  const model = await loadModel(project.path('model/model.safetensors'), { threads: 1 });
  async function predicted(name, text) {
    project.write({ [name]: text });
    const all = [];
    for await (const { class: found } of model.predict(project.path(name))) all.push(found);
    return all;
  }
  return { project, model, predicted };
}

test('a table with no header may come with or without its target, or with a header in any order', async () => {
  const row = (n) => `${n % 2 ? 'big' : 'small'}~${n % 2 ? 9 : 1}.${n}~${n % 3}`;
  const format = { columns: ['kind', 'size', 'shelf'], delimiter: '~' };
  const { predicted, project } = await trained(lines(40, row), format, 'kind');
  for (const text of [
    '?~9.5~0\n?~1.5~2\n',
    '9.5~0\n1.5~2\n',
    'shelf~size\n0~9.5\n2~1.5\n',
    'id,Size,shelf\n7,9.5,0\n8,1.5,2\n',
    '9.5,0\n1.5,2\n',
  ])
    expect(await predicted('new.csv', text), text).toEqual(['big', 'small']);
  await expect(predicted('new.csv', '9.5\n')).rejects.toThrow(/line 1, has 1 cell/);

  project.write({ 'new.csv': '9.5~0\n' });
  const { stdout } = await project.pipe('predict', 'pipeline.yaml', 'train', 'new.csv');
  expect(stdout).toMatch(/^size,shelf,prediction,probability\n9.5,0,big,/);
});

test('a text model takes its table, bare lines with commas in them, and prompts', async () => {
  const row = (n) => (n % 2 ? `spam\twin, win a prize of ${n} now` : `ham\tsee you, dear, at ${n} then`);
  const { predicted, project } = await trained(lines(40, row), { header: false }, '1');
  for (const text of [
    'ham\twin a prize\nspam\tsee you then\n',
    'win, a prize\nsee you, then\n',
    'win a prize\nsee you, then\n',
  ])
    expect(await predicted('new.txt', text), text).toEqual(['spam', 'ham']);

  const asked = await project.pipe(
    'predict',
    'model/model.safetensors',
    '--prompt',
    'win a prize',
    '--prompt',
    '=see you then',
  );
  expect(asked.stdout).toMatch(/^prompt,prediction,probability\nwin a prize,spam,.*\n'=see you then,ham,/);
  const bare = await project.pipe('predict', 'model/model.safetensors', 'win a prize');
  expect(bare).toMatchObject({ status: 2, stderr: expect.stringContaining('put --prompt before it') });
});

test('an encoding that was guessed from the training file serves for a file too short to tell', async () => {
  const towns = ['Москва', 'Ям', 'Новосибирск', 'Казань'];
  const text = `town;kind\n${lines(80, (n) => `${towns[n % 4]};${n % 4 === 1 ? 'village' : 'city'}`)}`;
  const { predicted, model } = await trained(cyrillic(text), {}, 'kind');
  expect(await predicted('new.csv', cyrillic('town\nЯм\n'))).toEqual(['village']);
  expect(await predicted('new.csv', 'town\nЯм\n')).toEqual(['village']);
  await expect(model.predict([{ text: 'Ям' }]).next()).rejects.toThrow(
    'A prompt is for a model that reads only text',
  );
});

test('a model of pairs learns whether two texts share their words', async () => {
  const words = (from) =>
    range(3)
      .map((at) => `w${(from + at) % 60}`)
      .join(' ');
  const row = (n) => `${words(n)}\t${words(n % 2 ? n : n + 7 + (n % 20))}\t${n % 2 ? 'same' : 'other'}`;
  const { predicted } = await trained(
    `a\tb\tkind\n${lines(240, (n) => row(n + Math.floor(n / 60)))}`,
    { text: ['a', 'b'] },
    'kind',
  );
  expect(await predicted('new.tsv', 'a\tb\nw5 w40 w22\tw22 w5 w40\nw5 w40 w22\tw11 w33 w50\n')).toEqual([
    'same',
    'other',
  ]);
});
