import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { decoderOf } from '../../src/common/text.ts';
import { readAs, utf16 } from './support.ts';

/** By the reverse of the encoding's table, for characters of one or two bytes. */
function encoded(text: string, encoding: string): Buffer {
  const decoder = decoderOf(encoding);
  const table = new Map(range(256).map((byte) => [decoder.decode(Uint8Array.of(byte)), [byte]]));
  for (let code = 0xfefe; code >= 0x8140 && !encoding.startsWith('windows'); code--) {
    const letter = decoder.decode(Uint8Array.of(code >> 8, code & 255));
    if (text.includes(letter) && letter.length === 1) table.set(letter, [code >> 8, code & 255]);
  }
  return Buffer.from([...text].flatMap((letter) => table.get(letter)));
}

const EXPORTS = {
  'windows-1252': ['ville;prix €', 'Besançon;12', 'Orléans;7', '“Nîmes”;9'],
  'windows-1250': ['miejscowość;ilość', 'Łódź;12', 'Gdańsk;7', 'Częstochowa;9'],
  'windows-1251': ['город;вес', 'Москва;12', 'Казань;7', 'Новосибирск;9'],
  'windows-1253': ['πόλη;βάρος', 'Αθήνα;12', 'Πάτρα;7', 'Θεσσαλονίκη;9'],
  shift_jis: ['都市;重さ', '東京;12', '大阪;7', 'さいたま;9'],
  gb18030: ['城市;重量', '北京;12', '上海;7', '广州;9'],
  'euc-kr': ['도시;무게', '서울;12', '부산;7', '똠방각하;9'],
};

test.each(Object.entries(EXPORTS))(
  "Excel's CSV in %s keeps its words, and the guess is reported",
  async (encoding, lines) => {
    const bytes = encoded(`${lines.join('\r\n')}\r\n`, encoding);
    const [names, ...rows] = lines.map((line) => line.split(';'));
    const guessed = await readAs(bytes, 'csv');
    expect(guessed).toMatchObject({ names, rows });
    expect(guessed.notices).toMatch(new RegExp(`is read as ${encoding}, .* \`encoding\``));
    expect(await readAs(bytes, { type: 'csv', encoding })).toMatchObject({ names, rows, notices: '' });
  },
);

const textsIn = async (content, format = {}) =>
  (await readAs(content, { type: 'text', ...format })).samples.map(({ target }) => target.text);

test('`encoding` overrules the guess, but not Unicode', async () => {
  expect(await textsIn(Buffer.from([0x61, 0xe9]), { encoding: 'cp1251' })).toEqual(['aй']);
  for (const content of ['Москва', utf16('Москва')])
    expect(await textsIn(content, { encoding: 'cp1251' })).toEqual(['Москва']);
  await expect(textsIn('a', { encoding: 'klingon' })).rejects.toThrow('is no encoding that pipe knows');
  await expect(textsIn(Buffer.from('a\nb\xe9\n', 'latin1'), { encoding: 'utf-8' })).rejects.toThrow(
    'read as utf-8, but line 2',
  );
});

describe('beyond the first chunk of a file', () => {
  const filler = `${'x'.repeat(99_999)}\n`.repeat(3);

  test('the first letter that is not ASCII tells the encoding', async () => {
    expect((await textsIn(encoded(`${filler}Москва и Казань`, 'windows-1251'))).at(-1)).toBe(
      'Москва и Казань',
    );
  });

  test('a line in another encoding is refused', async () => {
    const bytes = Buffer.concat([Buffer.from(`été\n${filler}`), Buffer.from('\xe9t\xe9\n', 'latin1')]);
    await expect(textsIn(bytes)).rejects.toThrow('read as utf-8, but line 5 is not');
  });

  test('a line feed still decides what a carriage return is', async () => {
    expect(await textsIn(`a\r${filler.replaceAll('\n', ' ')}\nb`)).toHaveLength(2);
    expect(await textsIn(`a\r${filler.replaceAll('\n', '\r')}b`)).toHaveLength(5);
  });

  test('a letter or a line end may lie across the boundary', async () => {
    const start = 'x'.repeat(2 ** 18 - 1);
    expect(await textsIn(`${start}é`)).toEqual([`${start}é`]);
    expect(await textsIn(`${start}\r\nb`, { length: 2 ** 19 })).toEqual([`${start}\nb`]);
  });
});

test.each([
  ['text', 'a\rb\nc\n', 2],
  ['parallelText', 'a\rb\r\nc\r\n', 2],
  ['jsonl', '{"a":\r1}\n{"a":2}\n', 2],
  ['conll', 'a\rb O\n\nc O\n', 2],
])('in %s, a carriage return alone ends no line', async (format, content, count) => {
  for (const bytes of [content, utf16(content)]) {
    const { samples, notices } = await readAs(bytes, format);
    expect(samples).toHaveLength(count);
    expect(notices).toContain('They end no line');
  }
});

test('CoNLL loses no line without saying so', async () => {
  const word = (number) => `${number}\tw\t_\tX\t_\t_\t_\t_\t_\t_\n`;
  await expect(readAs(word(1) + word('x'), 'conll')).rejects.toThrow('line 2, starts with "x"');
  await expect(readAs(word(1) + word(2) + word(1), 'conll')).rejects.toThrow('line 3, starts a new sentence');
  expect((await readAs('a O\n\n#tag\nb O\n', 'conll')).notices).toContain('skipped as comments');
});
