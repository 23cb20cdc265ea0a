// The samples of `pipe peek`, as text. No character of the user's reaches the terminal as a control.
import type { PeekedSample } from '../../api/peek.ts';
import { range } from '../../common/collections.ts';
import { counted, grouped, shapeText } from '../../common/format.ts';
import { framesToShow } from '../../data/modalities/pictures.ts';
import type { Numbers, Tokenized, ValueView } from '../../evaluation/showing/sample-views.ts';
import { clipped, numberText } from '../../runs/format.ts';
import { type NdArray, sizeOf, takeRows } from '../../tensors/arrays.ts';
import { indented, nameText } from './data.ts';
import { pictureLines } from './pictures.ts';
import { type Painter, table, widthOf } from './text.ts';

export interface Screen {
  width: number;
  /** As `colourDepthOf` gives it. */
  depth: number;
  paint: Painter;
}

const MOST_TOKENS = 96;
const MOST_CELLS = 40;
const LONGEST_TEXT = 400;
const FRAME_SIDE = 18;

const LABELS: Record<string, string> = {
  targets: 'target',
  previous: 'reads',
  vector: 'input',
  array: 'input',
};

/** Controls, and marks that turn or break a line, are written as escapes. */
function visible(text: string): string {
  return text.replaceAll(/[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]/gu, (mark) =>
    mark < ' ' ? JSON.stringify(mark).slice(1, -1) : `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

const quoted = (text: string, longest: number): string => `"${visible(clipped(text, longest))}"`;
const tokenText = (token: string): string => visible(token).replaceAll(' ', '␣');
const percent = (share: number): string => `${Number((100 * share).toPrecision(3))}%`;

/** The start and the end of a long list, since truncation shows at the end. */
function ends(pieces: readonly string[]): string[] {
  if (pieces.length <= MOST_TOKENS) return [...pieces];
  return [
    ...pieces.slice(0, MOST_TOKENS - 16),
    `(${grouped(pieces.length - MOST_TOKENS)} more)`,
    ...pieces.slice(-16),
  ];
}

function wrapped(pieces: readonly string[], width: number): string[] {
  const lines: string[] = [];
  for (const piece of pieces) {
    if (lines.length > 0 && widthOf(lines[lines.length - 1]) + widthOf(piece) < width)
      lines[lines.length - 1] += ` ${piece}`;
    else lines.push(piece);
  }
  return lines;
}

function textLines({ texts, tokens, unknown }: Tokenized, { width, paint }: Screen): string[] {
  const count = counted(tokens.length, 'token') + (unknown > 0 ? `, ${unknown} unknown` : '');
  return [
    ...texts.flatMap((text) => wrapped(quoted(text, LONGEST_TEXT).split(' '), width)),
    ...wrapped([paint('dim', `${count}:`), ...ends(tokens.map(tokenText))], width),
  ];
}

function numbersLines({ kind, shape, min, max, mean, values, seconds }: Numbers): string[] {
  const first = values.map(numberText).join(' ');
  if (sizeOf(shape) <= values.length && shape.length <= 1) return [first];
  const spread = `${shapeText(shape)}, from ${numberText(min)} to ${numberText(max)}, mean ${numberText(mean)}`;
  if (!seconds)
    return kind === 'array' ? [spread, `${first}${sizeOf(shape) > values.length ? ' …' : ''}`] : [spread];
  const [whole, read] = [seconds.whole, seconds.read].map((time) => `${time.toFixed(2)}s`);
  const fitted = whole === read ? '' : `, ${seconds.whole > seconds.read ? 'cut' : 'padded'} to ${read}`;
  return [`${whole}${fitted}: ${spread}`];
}

/** A long one-hot vector is told by where it is not 0. */
function featuresText(features: readonly number[]): string {
  if (features.length <= 10) return features.map(numberText).join(' ');
  const places = range(features.length).filter((at) => features[at] !== 0);
  if (places.length === 0) return `${features.length} zeros`;
  const some = places.slice(0, 4).map((at) => `${numberText(features[at])} at ${at}`);
  return `${features.length} numbers: ${some.join(', ')}${places.length > 4 ? ', …' : ''}`;
}

function valueLines(view: ValueView, screen: Screen): string[] {
  switch (view.kind) {
    case 'text':
      return textLines(view, screen);
    case 'tags': {
      const tagged = view.words.map((word, at) => {
        const tag = view.tags[at];
        return tokenText(word) + (tag === null ? '' : screen.paint('cyan', `/${nameText(tag)}`));
      });
      return wrapped(ends(tagged), screen.width);
    }
    case 'class':
    case 'mask': {
      const shares = Object.entries(view.shares).sort(([, a], [, b]) => b - a);
      if (view.kind === 'class' && shares.length === 1) return [nameText(shares[0][0])];
      return [shares.map(([name, share]) => `${percent(share)} ${nameText(name)}`).join(', ')];
    }
    case 'row': {
      const rows = view.cells
        .slice(0, MOST_CELLS)
        .map(({ column, cell, features }) => [
          nameText(column),
          cell === null
            ? screen.paint('dim', 'missing')
            : typeof cell === 'string'
              ? quoted(cell, 30)
              : String(cell),
          `→ ${featuresText(features)}`,
        ]);
      const more = view.cells.length - MOST_CELLS;
      return [
        ...table(rows).trimEnd().split('\n'),
        ...(more > 0 ? [`and ${counted(more, 'more column')}`] : []),
      ];
    }
    default:
      return numbersLines(view);
  }
}

/** Blocks of lines side by side, as many as fit, and the others below. */
function sideBySide(blocks: readonly string[][], width: number): string {
  const bands: string[][][] = [];
  let used = Number.POSITIVE_INFINITY;
  for (const block of blocks) {
    const own = Math.max(...block.map(widthOf)) + 2;
    if (used + own > width) [used, bands[bands.length]] = [0, []];
    bands[bands.length - 1].push(block);
    used += own;
  }
  const rowsOf = (band: string[][]): string[][] =>
    range(Math.max(...band.map(({ length }) => length))).map((line) =>
      band.map((block) => block[line] ?? ''),
    );
  return bands.map((band) => table(rowsOf(band))).join('');
}

function drawingsText(drawings: Record<string, NdArray>, { width, depth, paint }: Screen): string {
  const isVideo = Object.values(drawings).some(({ shape }) => shape[0] > 1);
  const blocksOf = ([name, frames]: [string, NdArray]): string[][] => {
    const count = Math.min(frames.shape[0], Math.max(1, Math.floor(width / (FRAME_SIDE + 2))));
    return framesToShow(frames.shape[0], count).map((at) => [
      paint(
        'dim',
        isVideo
          ? `frame ${at + 1}${name.includes(' ') ? ', before' : ''}`
          : name.replace('targets', 'target'),
      ),
      ...pictureLines(takeRows(frames, [at]), depth, isVideo ? FRAME_SIDE : undefined),
    ]);
  };
  const all = Object.entries(drawings).map(blocksOf);
  return (isVideo ? all : [all.flat()]).map((blocks) => sideBySide(blocks, width)).join('');
}

export function sampleText(
  { index, view, truncated, values, drawings }: PeekedSample,
  screen: Screen,
): string {
  const title = screen.paint('bold', `sample ${index}${view ? `, view ${view}` : ''}`);
  const inner = { ...screen, width: screen.width - 12 };
  // What a decoder reads is its target, one token later.
  const isEcho = (name: string): boolean => name === 'previous' && Object.keys(values).indexOf(name) > 0;
  const rows = Object.entries(values)
    .filter(([name]) => !isEcho(name))
    .flatMap(([name, value]) =>
      valueLines(value, inner).map((line, at) => [
        at === 0 ? screen.paint('dim', LABELS[name] ?? name) : '',
        line,
      ]),
    );
  const cut = truncated ? `  ${screen.paint('yellow', "truncated to the model's maxLength")}` : '';
  return `${title}${cut}\n${indented(table(rows) + drawingsText(drawings, { ...screen, width: screen.width - 2 }))}`;
}
