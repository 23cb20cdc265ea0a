import { resolve } from 'node:path';
import { Command } from 'commander';
import { UserError } from '../../common/errors.ts';
import { bytesText } from '../../common/format.ts';
import { DIGEST } from '../../common/identity.ts';
import { LostBlob } from '../../engine/store/blobs.ts';
import { asFile, outputNamedBy } from '../../engine/store/parts.ts';
import { exportOutput } from '../../engine/store/trees.ts';
import { checkDestination, isDevice, type WriteContext, writeUserFile } from '../../engine/user-files.ts';
import { contextOfFolder } from '../destination.ts';
import { storeFor } from '../load.ts';
import { printJson, printLine } from '../output.ts';

interface GetFlags {
  to: string;
  store?: string;
  json?: boolean;
}

/** Gives the file's size. */
async function copyOut(context: WriteContext, digest: string, path: string): Promise<number> {
  const { store } = context;
  const output = outputNamedBy(store, digest);
  await writeUserFile(context, path, (staged) => exportOutput(store, output, staged), false);
  // From now on the store knows the file by its own digest too.
  await asFile(store, output);
  return output.size;
}

async function get(digest: string, flags: GetFlags): Promise<void> {
  if (!DIGEST.test(digest))
    throw new UserError(`${digest} is not a digest. Give one as --json shows it: sha256: and 64 hex digits.`);
  const [store, path] = [storeFor(flags), resolve(flags.to)];
  const context = contextOfFolder(store, '.');
  await checkDestination(context, path, flags.to);
  const bytes = await copyOut(context, digest, path).catch((error) => {
    if (!(error instanceof LostBlob)) throw error;
    const what = error.digest === digest ? 'That file' : 'A part of that file';
    const first = error.how === 'damaged' ? 'Remove the damage with `pipe verify`. Then' : 'Check --store,';
    throw new UserError(
      `${what} is ${error.how} in ${store.folder}. ${first} get it from a remote with \`pipe pull\`, or run its node again with --force.`,
    );
  });
  if (flags.json) printJson({ ok: true, path, bytes });
  else if (!isDevice(path)) printLine(`Wrote ${flags.to} (${bytesText(bytes)}).`);
}

export const getCommand = new Command('get')
  .description('copy a stored file out of the store, whole')
  .argument('<DIGEST>', "an output's digest, as --json shows it")
  .requiredOption('--to <PATH>', 'the file to write')
  .option('--store <DIR>', 'where results are kept (default: artifacts/ in the project)')
  .option('--json', 'print one JSON object on stdout')
  .action(get);
