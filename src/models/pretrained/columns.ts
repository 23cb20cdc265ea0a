// What a pretrained text model reads and predicts in each task.
import type { Column, Columns, TextColumn } from '../../data/columns.ts';
import type { ModelTask } from './family.ts';

/** As in BERT's paper. */
const MASK_RATE = 0.15;

export interface TextUse {
  /** The model's own tokenizer. */
  tokenizer: TextColumn;
  /** The column of the data's inputs, if there is data. */
  given?: Column;
  /** For the tasks whose targets are not text. */
  targets?: Column;
  maskRate?: number;
  /** Heads read the embedding, so a pair must have just one. */
  hasHeads?: boolean;
}

export function textColumns(
  task: ModelTask,
  { tokenizer, given, targets, maskRate, hasHeads }: TextUse,
): Columns {
  const plain = { ...tokenizer, cell: undefined, verbatim: undefined, pair: undefined, masked: undefined };
  const { cell, verbatim, pair } = given?.kind === 'text' ? given : tokenizer;
  const tokens: TextColumn = {
    ...plain,
    cell,
    verbatim,
    pair: pair && (task === 'embedding' && !hasHeads ? 'apart' : 'joined'),
  };
  switch (task) {
    case 'causalLanguage':
      return { inputs: {}, targets: { ...plain, cell, verbatim } };
    case 'maskedLanguage':
      return { inputs: { tokens }, targets: { ...plain, masked: maskRate ?? tokenizer.masked ?? MASK_RATE } };
    case 'textToText':
      return { inputs: { tokens }, targets: plain };
    case 'embedding':
      return { inputs: { tokens }, targets: pair ? targets : undefined };
    default:
      return { inputs: { tokens }, targets };
  }
}
