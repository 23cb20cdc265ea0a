// How well a language model predicts the last word of each text, as lm-evaluation-harness scores LAMBADA.
import { range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { hasOwnIds, loneText, type TextColumn } from '../../data/columns.ts';
import { ownTokenizer } from '../../data/text/own.ts';
import { bareTokens } from '../../data/text/tokenizers.ts';
import { decisions, isExactMatch, negativeLogLikelihood } from './decisions.ts';
import { metrics } from './metric.ts';

/** How many special tokens follow a text in a batch, and whether the text is truncated there. */
function endOf(column: TextColumn, tokens: readonly number[]): { closing: number; isTruncated: boolean } {
  if (!hasOwnIds(column)) return { closing: 1, isTruncated: false };
  const { finish, opening } = ownTokenizer(column);
  const { ids, isTruncated } = finish([tokens]);
  return { closing: ids.length - opening.length - tokens.length, isTruncated };
}

/** The last word is all that follows the last space, and it takes the white space before it. */
function lastWordOf<Token>(tokens: readonly Token[], column: TextColumn, text: string): Token[] {
  const context = text.slice(0, Math.max(0, text.lastIndexOf(' '))).trimEnd();
  const whole = bareTokens(column, text);
  const { closing, isTruncated } = endOf(column, whole);
  const count = whole.length - bareTokens(column, context).length;
  const fault = (problem: string): UserError =>
    new UserError(`The text that ends in "${text.slice(-40)}" ${problem}`);
  if (isTruncated)
    throw fault("is longer than the model's maxLength, so its last word is cut off. Shorten it.");
  if (!context || count < 1) throw fault('has no last word after a space. Take it out.');
  return tokens.slice(tokens.length - closing - count, tokens.length - closing);
}

metrics.define({
  type: 'lastWord',
  version: 1,
  description:
    "For a language model, as in LAMBADA. `lastWordAccuracy` is the share of texts in which every token of the last word scores highest, and `lastWordPerplexity` is that word's perplexity.",
  options: {},
  create: () => ({
    reports: { lastWordAccuracy: 'max', lastWordPerplexity: 'min' },
    takes: ['text'],
    check(targets, data) {
      const isCut = data.targets?.kind === 'text' && data.targets.block;
      if (!loneText(data) || isCut || (targets as TextColumn).masked)
        throw new UserError(
          'lastWord needs a model that continues texts, and data of whole texts with no other input or target.',
        );
    },
    start(column) {
      let [texts, hits, loss] = [0, 0, 0];
      return {
        add(predictions) {
          for (const row of range(predictions.targets.shape[0])) {
            const text = predictions.textOf?.(row) ?? '';
            const tokens = lastWordOf(decisions(predictions, column, row), column as TextColumn, text);
            texts++;
            hits += +isExactMatch(tokens, column);
            loss += sum(tokens.map(negativeLogLikelihood));
          }
        },
        result: () => ({
          metrics: { lastWordAccuracy: hits / texts, lastWordPerplexity: Math.exp(loss / texts) },
        }),
      };
    },
  }),
});
