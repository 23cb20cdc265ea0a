// What a model writes for the samples of a split, beside what it should have written.
import { filterEntries, mapValues, range } from '../../common/collections.ts';
import type { Session } from '../../compute/program.ts';
import type { Batch } from '../../data/batching/collate.ts';
import { paddingOf, START, type TextColumn } from '../../data/columns.ts';
import { storedText, storedTexts } from '../../data/modalities/texts.ts';
import type { Split, StoredSample } from '../../data/splits/split.ts';
import { wantedWords, writtenWords } from '../../data/text/words.ts';
import type { Network } from '../../models/network.ts';
import { rowOf, takeRows } from '../../tensors/arrays.ts';
import { decoder } from '../decoding/decoder.ts';
import type { Decoding } from '../decoding/options.ts';
import { continuation, withoutStart } from '../decoding/prompts.ts';
import type { WrittenText } from './metric.ts';

/** A row of a batch, cut where the model takes over. */
interface Divided {
  given: number[];
  rest: number[];
}

function divide(batch: Batch, row: number, column: TextColumn, promptLength = 0): Divided {
  const targets = Array.from(rowOf(batch.targets, row));
  const isScored = (token: number): boolean => token !== paddingOf(column);
  // pipe's own start and end tokens are no part of the text.
  const isEnclosed = !column.own && rowOf(batch.previous, row)[0] === START;
  const asked = Math.min(promptLength + +isEnclosed, targets.findLastIndex(isScored) + 1);
  const length = Math.max(asked, targets.findIndex(isScored) + 1);
  const rest = targets.slice(length - 1).filter(isScored);
  return {
    given: Array.from(rowOf(batch.previous, row).subarray(0, length)),
    rest: isEnclosed ? rest.slice(0, -1) : rest,
  };
}

/** The text that the model is given, if it has one as an input. */
function inputText(split: Split, { tokens }: StoredSample): string | undefined {
  if (split.inputs.tokens?.kind !== 'text') return undefined;
  const { text, second } = storedTexts(tokens);
  return second === undefined ? text : `${text}\n${second}`;
}

type TextWriter = (batch: Batch, samples: readonly number[], onToken: () => void) => Promise<WrittenText[]>;

/** A text that has no token to score is left out. */
export function textWriter(
  session: Session,
  network: Network,
  split: Split,
  column: TextColumn,
  options: Decoding,
): TextWriter {
  const write = decoder(session, network, column, options);
  const isOneText = !split.targets || Object.keys(split.inputs).length === 0;

  function compared(sample: number, { given, rest }: Divided, tokens: number[]): WrittenText {
    const written = writtenWords(column, tokens);
    if (isOneText && (column.own || options.promptLength || given[0] !== START)) {
      const whole = {
        prompt: continuation(column, [], withoutStart(column, given)),
        written: continuation(column, given, tokens),
        wanted: continuation(column, given, rest),
      };
      return { sample, written, wanted: writtenWords(column, rest), whole };
    }
    const [stored] = split.read([sample]);
    const wanted = wantedWords(column, split, sample);
    const whole = {
      prompt: inputText(split, stored),
      written: continuation(column, [], tokens),
      wanted: split.targets?.kind === 'text' ? storedText(stored.targets) : wanted.join(' '),
    };
    return { sample, written, wanted, whole };
  }

  return async (batch, samples, onToken) => {
    const divided = samples.map((_, row) => divide(batch, row, column, options.promptLength));
    const rows = range(samples.length).filter((row) => divided[row].given.length > 0);
    const inputs = filterEntries(batch, (_, name) => name !== 'targets' && name !== 'previous');
    const written = await write(
      mapValues(inputs, (array) => takeRows(array, rows)),
      rows.map((row) => ({ number: samples[row], tokens: divided[row].given })),
      onToken,
    );
    return rows.map((row, at) => compared(samples[row], divided[row], written[at]));
  };
}
