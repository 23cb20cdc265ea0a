/** Where an option sits within its node: `['optimizer', 'lr']`. */
export type OptionPath = readonly (string | number)[];

/**
 * A mistake that the user can mend. It is shown as its message, with no stack trace.
 * `option` lets the engine point at the line of the pipeline that holds the mistake.
 */
export class UserError extends Error {
  override name = 'UserError';
  readonly option?: OptionPath;

  constructor(message: string, option?: OptionPath) {
    super(message);
    this.option = option;
  }
}

/** A loss or a weight is no longer finite. Unlike other errors, this is the step's result, and is cached. */
export class Diverged extends UserError {
  override name = 'Diverged';
}

function under(option: OptionPath, error: unknown): unknown {
  const isPlain = error instanceof UserError && error.constructor === UserError;
  return isPlain ? new UserError(error.message, [...option, ...(error.option ?? [])]) : error;
}

/** Runs `action`, and places any UserError that it throws under `option`. */
export function within<T>(option: OptionPath, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw under(option, error);
  }
}

export function withinAsync<T>(option: OptionPath, work: Promise<T>): Promise<T> {
  return work.catch((error) => Promise.reject(under(option, error)));
}

/** The `ENOENT`-style code of an error from Node, if it has one. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined;
}

/** As Python's `contextlib.suppress`: nothing if `action` throws. Given `codes`, other errors are still thrown. */
export function suppress<T>(action: () => T, codes?: readonly string[]): T | undefined {
  try {
    return action();
  } catch (error) {
    if (codes && !codes.includes(errorCode(error) ?? '')) throw error;
    return undefined;
  }
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
