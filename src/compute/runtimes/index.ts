import { remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/wording.ts';
import { createProfiler, type Profiler } from '../profile.ts';
import type { Runtime } from '../program.ts';

export type RuntimeName = 'onnx' | 'reference';

const NAMES: readonly RuntimeName[] = ['onnx', 'reference'];

/** The runtime that `--runtime` asks for. Loads nothing. */
export function chooseRuntime(wanted: string): RuntimeName {
  if (wanted === 'auto') return 'onnx';
  if (wanted === 'tensorflow') {
    throw new UserError('This version of pipe has no tensorflow runtime. Use --runtime onnx.');
  }
  const name = NAMES.find((known) => known === wanted);
  if (!name)
    throw new UserError(`There is no runtime "${wanted}". ${suggestion(wanted, ['auto', ...NAMES])}`);
  return name;
}

const loaded = new Map<string, Promise<Runtime>>();

/** One runtime a process, so that its compiled steps serve every later epoch. */
export function loadRuntime(
  name: string,
  threads: number,
  notify: (notice: string) => void,
  profiler: Profiler = createProfiler(),
): Promise<Runtime> {
  return remember(loaded, `${name} ${threads}`, async () => {
    if (chooseRuntime(name) === 'reference') return (await import('./reference.ts')).referenceRuntime();
    const { onnxRuntime } = await import('./onnx/runtime.ts');
    const { loadLibrary } = await import('./onnx/library.ts');
    return onnxRuntime(loadLibrary(threads, profiler, notify), profiler);
  });
}
