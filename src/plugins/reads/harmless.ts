// What a plugin may read although it is in no key, because it cannot make a result stale.
import { tmpdir } from 'node:os';
import { isCredentialName } from '../../common/credentials.ts';
import { isWithin } from '../../common/paths.ts';
import type { Script } from '../bundle.ts';
import { isAsInstalled } from '../packages.ts';
import type { Access } from './access.ts';
import { type Caller, isPartOfPipe } from './callers.ts';

const TEMPORARY_FOLDER = /^(TMPDIR|TMP|TEMP)$/;
/** By these, libraries decide how to log, how many threads to start, and where their own parts are. */
const LIBRARY_SETTINGS =
  /^(DEBUG(_\w+)?|NODE_(?!ENV$)\w+|npm_\w+|(COLOR)?TERM(_\w+)?|(FORCE|NO)_COLOR|CI|PATH|HOME|XDG_\w+|UV_\w+|MALLOC_\w+|\w*GRACEFUL_FS\w*|READABLE_STREAM)$/;
/** By these, libraries tell which machine they are on. */
const SYSTEM_FILES = /^\/(proc|sys|lib\w*)(\/|$)|^\/usr\/bin\/ldd$|^\/etc\/\w+-release$/;

function isHarmlessPath(script: Script, { kind, name }: Access, { through, isImport }: Caller): boolean {
  if (name === '/dev/null' || isPartOfPipe(name)) return true;
  const folders = script.packages.map(({ folder }) => folder);
  if (kind === 'entry' && [tmpdir(), script.path, ...folders].some((path) => isWithin(name, path)))
    return true;
  const isLibrary = through.length > 0;
  if (isLibrary && (SYSTEM_FILES.test(name) || name === process.execPath)) return true;
  const holder = script.packages.findLast(({ folder }) => isWithin(folder, name));
  // A package also loads those that it does not list, such as the binary for this platform.
  return (
    (holder ? !holder.isEditable || (isLibrary && isImport) : isLibrary && isImport) && isAsInstalled(name)
  );
}

export function isHarmless(script: Script, access: Access, caller: Caller): boolean {
  const { kind, name } = access;
  if (kind === 'variable')
    return (
      isCredentialName(name) ||
      TEMPORARY_FOLDER.test(name) ||
      (caller.through.length > 0 && LIBRARY_SETTINGS.test(name))
    );
  if (kind === 'variables' || kind === 'draw' || kind === 'program')
    // As they load, libraries make ids, note the time, and probe the system.
    return caller.loading !== undefined && isAsInstalled(caller.loading);
  return kind !== 'host' && isHarmlessPath(script, access, caller);
}
