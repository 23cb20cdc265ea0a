// A process that tries one runtime, and prints what it found as JSON.
import { errorMessage } from '../common/errors.ts';
import { providerOf } from '../compute/runtimes/index.ts';
import { tf } from '../compute/tf.ts';
import { floats } from '../tensors/arrays.ts';

async function tryRuntime(name: string, path: string): Promise<object> {
  const { runtime, version } = await providerOf(name).loadForProbe(path);
  const session = runtime.open({ weight: floats([2, 1], [3, 4]) });
  const inputs = { x: floats([1, 2], [1, 2]) };
  const { y } = await session.run(({ x }, { read }) => ({ y: tf.matMul(x, read('weight')) }), inputs);
  if (y.values[0] !== 11) throw new Error(`it computed ${y.values[0]} for 1 × 3 + 2 × 4`);
  return { version, device: runtime.onGpu ? 'gpu' : 'cpu' };
}

const [name, path] = process.argv.slice(2);
const result = await tryRuntime(name, path).catch((error) => ({
  problem: errorMessage(error).split('\n')[0],
}));
process.stdout.write(JSON.stringify(result));
