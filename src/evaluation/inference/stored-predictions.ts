// A model's predictions for a stored split that has no targets, as `pipe predict` writes those for a file.
import { chunks, range } from '../../common/collections.ts';
import { BYTE_ORDER_MARK } from '../../common/csv.ts';
import { collator } from '../../data/batching/collate.ts';
import { textFromArray } from '../../data/modalities/modality.ts';
import { storedTexts } from '../../data/modalities/texts.ts';
import type { Split, StoredSample } from '../../data/splits/split.ts';
import { predictionLines } from './lines.ts';
import type { Prediction } from './predictions.ts';
import { type Predicting, predictorFor } from './predictors.ts';

/** What the store has of a table's row. */
function cellsOf({ tokens, vector }: StoredSample, { inputs, cells = [] }: Split): [string, unknown][] {
  const values: unknown[] = cells.length > 0 ? JSON.parse(textFromArray(vector[0])) : [];
  const names = inputs.tokens?.kind === 'text' ? [inputs.tokens.cell ?? []].flat() : [];
  const { text, second } = names.length > 0 ? storedTexts(tokens) : { text: '', second: '' };
  return [
    ...cells.map((name, at): [string, unknown] => [name, values[at]]),
    ...names.map((name, at): [string, unknown] => [name, at === 0 ? text : second]),
  ];
}

async function* predictionsFor(
  model: Predicting,
  split: Split,
  batchSize: number,
  onBatch: (done: number, total: number) => void,
): AsyncGenerator<Prediction> {
  const predict = predictorFor(model, {});
  const collate = collator(split, { inputs: model.network.outputs[model.output].columns.inputs });
  const batches = chunks(range(split.count), batchSize);
  for (const [index, numbers] of batches.entries()) {
    const samples = split.read(numbers).map((stored, at) => {
      const number = numbers[at];
      const row = (split.places?.[number] ?? number) + 1;
      return {
        number,
        name: `row ${row}`,
        row: { row, ...Object.fromEntries(cellsOf(stored, split)) },
        text: split.inputs.tokens?.kind === 'text' ? storedTexts(stored.tokens) : undefined,
      };
    });
    const answers = await predict({ batch: collate(split, numbers), samples });
    yield* samples.map(({ name, row }, at) => ({ sample: name, row, ...answers[at] }));
    onBatch(index + 1, batches.length);
  }
}

export async function predictionsCsv(...given: Parameters<typeof predictionsFor>): Promise<string> {
  let text = BYTE_ORDER_MARK;
  for await (const line of predictionLines(predictionsFor(...given), 'csv', false)) text += line;
  return text;
}
