// A process that tries one runtime and says what it found. A broken native library can take only this process down.
import { errorMessage } from '../common/errors.ts';
import { examine } from '../compute/setup/examine.ts';

const [runtime, path] = process.argv.slice(2);
const finding = await examine(runtime, path).catch((error) => ({
  problem: errorMessage(error).split('\n')[0],
}));
process.stdout.write(JSON.stringify(finding));
