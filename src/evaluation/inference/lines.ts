// Predictions as lines of CSV or JSON Lines.
import { csvLine } from '../../common/csv.ts';
import { UserError } from '../../common/errors.ts';
import type { Prediction } from './predictions.ts';

export type LineFormat = 'csv' | 'jsonl';

/** As many digits as a float32 has. */
const rounded = (value: number): number => Number(value.toPrecision(7));

function predictedFields(
  {
    class: name,
    probabilities,
    text,
    probability,
    words,
    tags,
    entities,
    areas,
    values = [],
    labels = [],
  }: Prediction,
  withAll: boolean,
): [string, unknown][] {
  if (text !== undefined && probability !== undefined)
    return [
      ['prediction', text],
      ['probability', rounded(probability)],
    ];
  if (text !== undefined) return [['prediction', text]];
  if (tags) return Object.entries({ words, prediction: tags, ...(entities && { entities }) });
  if (areas) return Object.entries(areas).map(([other, share]) => [`area_${other}`, rounded(share)]);
  const numbered = (field: string, numbers: number[]): [string, number][] =>
    numbers.map((value, at) => [numbers.length > 1 ? `${field}_${at}` : field, rounded(value)]);
  if (name === undefined || !probabilities)
    return [...numbered('prediction', values), ...numbered('label', labels)];
  const each = Object.entries(withAll ? probabilities : {}).map(([other, share]): [string, number] => [
    `probability_${other}`,
    rounded(share),
  ]);
  return [['prediction', name], ['probability', rounded(probabilities[name])], ...each];
}

/** A table's own columns, or else the sample's name, and then the prediction. No column of the user's is replaced. */
function fieldsOf(prediction: Prediction, withAll: boolean): Map<string, unknown> {
  const fields = new Map(Object.entries(prediction.row ?? { sample: prediction.sample }));
  for (const [name, value] of predictedFields(prediction, withAll)) {
    let free = name;
    while (fields.has(free)) free = `${free}_`;
    fields.set(free, value);
  }
  return fields;
}

function jsonValue(_: string, value: unknown): unknown {
  return typeof value === 'bigint' ? String(value) : value;
}

export async function* predictionLines(
  predictions: AsyncIterable<Prediction>,
  format: LineFormat,
  withAll: boolean,
): AsyncGenerator<string> {
  let header: string[] | undefined;
  for await (const prediction of predictions) {
    if (withAll && !prediction.probabilities)
      throw new UserError('--probabilities is for a model that predicts classes, and this one does not.');
    const fields = fieldsOf(prediction, withAll);
    if (format === 'jsonl') {
      yield `${JSON.stringify(Object.fromEntries(fields), jsonValue)}\n`;
      continue;
    }
    if (!header) {
      header = [...fields.keys()];
      yield csvLine(header);
    }
    const extra = [...fields.keys()].find((name) => !header?.includes(name));
    if (extra !== undefined)
      throw new UserError(
        `${prediction.sample} has a column "${extra}" that the first row lacks. Use --format jsonl.`,
      );
    yield csvLine(header.map((name) => fields.get(name)));
  }
}
