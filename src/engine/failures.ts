import { redact } from '../common/credentials.ts';
import { errorCode, errorMessage, UserError } from '../common/errors.ts';
import { placed } from '../common/source.ts';
import type { PipelineNode } from './node-type.ts';
import { RemoteFailure } from './remote/bucket.ts';

const SAFE = 'Nothing stored is damaged, and the next run goes on from here.';

function explain(error: unknown, node?: PipelineNode): string {
  if (error instanceof UserError)
    return errorMessage(node && error.option ? placed(error, node.locate) : error);
  if (error instanceof RemoteFailure) return error.message;
  const code = errorCode(error) ?? '';
  if (code === 'ENOSPC' || code === 'EDQUOT')
    return `The disk is full. Free some space, for one with \`pipe gc\`. ${SAFE}`;
  if (/^E[A-Z]+$/.test(code)) return `A file could not be read or written: ${errorMessage(error)}. ${SAFE}`;
  return (error instanceof Error && error.stack) || errorMessage(error);
}

/** A user's mistake or a failing disk is told plainly. Only a fault in the code shows its stack. */
export function describeFailure(error: unknown, node?: PipelineNode): string {
  return redact(explain(error, node));
}
