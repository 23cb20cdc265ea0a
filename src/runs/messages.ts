// The words for the engine's reasons and failures, in the terminal, in `--json` and in records alike.
import { unique } from '../common/collections.ts';
import { redact, withoutPlaceholders } from '../common/credentials.ts';
import { inline } from '../common/format.ts';
import { isPlainObject } from '../common/identity.ts';
import { withoutVersions } from '../common/registry.ts';
import type { Failure } from '../engine/failures.ts';
import { changesIn } from '../engine/keys/changes.ts';
import type { Step } from '../engine/node-type.ts';
import type { Cause, Reason, Stop } from '../engine/reasons.ts';
import { clipped } from './format.ts';

const MOST_CAUSES = 3;
const LONGEST_VALUE = 60;

function brief(value: unknown): string {
  const plain = withoutPlaceholders(withoutVersions(value));
  const isComponent = isPlainObject(plain) && typeof plain.type === 'string';
  return clipped(inline(isComponent ? plain.type : plain).replaceAll('\n', ' '), LONGEST_VALUE);
}

function optionText(path: string, before: unknown, after: unknown): string {
  if (before === undefined) return `${path} was set to ${brief(after)}`;
  if (after === undefined) return `${path} was removed`;
  const [old, now] = [brief(before), brief(after)];
  return old === now ? `${path} changed` : `${path} changed from ${old} to ${now}`;
}

const FILE_CHANGES = {
  changed: 'changed',
  added: 'was added',
  removed: 'was removed',
  newInput: 'is a new input',
  formerInput: 'is no longer read',
};

function causeText(cause: Cause): string {
  if (cause.kind === 'option') return optionText(cause.path, cause.before, cause.after);
  if (cause.kind === 'file') return `${cause.path} ${FILE_CHANGES[cause.how]}`;
  if (cause.kind === 'input') return `its input from ${cause.step} changed`;
  if (cause.kind === 'note')
    return cause.about ? `${cause.about.map(causeText).join(' and ')}, ${cause.text}` : cause.text;
  return cause.isPlugin
    ? `the code of ${cause.type} changed`
    : `this version of pipe computes ${cause.type} differently`;
}

function causesText(causes: readonly Cause[]): string {
  const texts = unique(causes.map(causeText));
  const more = texts.length > MOST_CAUSES ? [`and ${texts.length - MOST_CAUSES} more changes`] : [];
  return [...texts.slice(0, MOST_CAUSES), ...more].join('; ') || 'its inputs changed';
}

const PLAIN_REASONS = {
  new: 'it has not run before',
  newEpoch: 'this epoch is new',
  forced: 'it was forced',
  compared: 'to compare it with the stored result',
  damagedRecord: 'its record in the store was damaged',
  unrestorable: 'an output is neither in place nor in the store',
  unrestored: 'it reads files that have yet to be restored',
  replan: 'a rebuilt result differs from the stored one',
  mistake: 'the pipeline has a mistake',
  otherJob: 'it belongs to another job',
};

const BLOCKERS = { failure: 'failed', skip: 'did not finish', diverged: 'diverged', stopped: 'was stopped' };

function stopText({ epoch, metric, rank, trials, kept }: Stop): string {
  if (rank === undefined) return `after epoch ${epoch}, its trial had no ${metric} to be ranked by`;
  return `after epoch ${epoch}, it was number ${rank} of ${trials} by ${metric}, and ${kept} went on`;
}

function reasonText(reason: Reason): string {
  switch (reason.kind) {
    case 'changed':
      return causesText(reason.causes);
    case 'collected':
      return `${reason.hasChanged ? 'it changed, and its last' : 'its'} result is no longer in the store`;
    case 'lostOutput':
      return `its output ${reason.output} is needed, and was ${reason.how === 'damaged' ? 'damaged' : 'no longer in the store'}`;
    case 'download':
      return `${reason.url} has yet to be downloaded`;
    case 'blocked':
      if (reason.by === 'staleness') return `it waits on ${reason.step}`;
      return `it needs ${reason.step}, which ${BLOCKERS[reason.by]}`;
    case 'stopped':
      return stopText(reason);
    case 'interrupted':
      if (reason.savedAt === undefined) return 'the run was interrupted';
      return `it was interrupted, and saved at update ${reason.savedAt}`;
    case 'untrained':
      return `${reason.step} would have to be trained: ${reasonText(reason.why)}`;
    case 'stepFailed':
      return `${reason.step} failed`;
    case 'jobFailed':
      return `a step of job ${reason.job} failed`;
    default:
      return PLAIN_REASONS[reason.kind];
  }
}

const SAFE = 'Nothing stored is damaged, and the next run goes on from here.';

function unredactedText(failure: Failure): string {
  switch (failure.kind) {
    case 'user':
      return failure.message;
    case 'diverged':
      return (
        failure.message + (failure.wasCached ? ' This result is cached, and --force trains it again.' : '')
      );
    case 'system':
      if (!['ENOSPC', 'EDQUOT'].includes(failure.code))
        return `A file could not be read or written: ${failure.message}. ${SAFE}`;
      return `The disk is full. Free some space, for one with \`pipe gc\`. ${SAFE}`;
    case 'crash':
      return failure.stack ?? failure.message;
    case 'lost':
      return `The blob ${failure.digest} is ${failure.how}.`;
    case 'halted':
      return reasonText(failure.halt);
    case 'differs': {
      const outputs = failure.outputs.map((name) => `the output ${name} has other bytes`);
      const metrics = changesIn('metrics', failure.before, failure.after).map(causeText);
      return `Computed again, it differs: ${[...outputs, ...metrics].join('; ')}.`;
    }
    case 'inJob':
      return `${unredactedText(failure.failure)}\n${failure.log}`;
  }
}

/** A user's mistake or a failing disk is told plainly. Only a fault in the code shows its stack. */
export function failureText(failure: Failure): string {
  return redact(unredactedText(failure));
}

/** The epochs that a run needed, and was not allowed to train. Of each series, only the first is known. */
export function missingEpochs(steps: readonly Step[]): { step: string; reason: string }[] {
  const halts = steps.flatMap(({ reason }) => (reason?.kind === 'untrained' ? reason : []));
  return [...new Map(halts.map(({ step, why }) => [step, { step, reason: reasonText(why) }])).values()];
}

/** Why a step ran or did not, and what went wrong. */
export function wordsFor({ reason, failure }: Step): { reason?: string; error?: string } {
  return { reason: reason && reasonText(reason), error: failure && failureText(failure) };
}
