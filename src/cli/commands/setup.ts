import { Argument, type Command } from 'commander';
import { UserError } from '../../common/errors.ts';

async function setup(runtime: string, { libtensorflow }: { libtensorflow?: string }): Promise<void> {
  if (runtime === 'onnx' && libtensorflow !== undefined)
    throw new UserError('--libtensorflow belongs to `pipe setup tensorflow`.');
  const { setUpOnnx, setUpTensorflow } = await import('../../compute/setup/install.ts');
  const say = (message: string): void => void process.stderr.write(`${message}\n`);
  if (runtime === 'onnx') {
    process.stdout.write(`ONNX Runtime ${setUpOnnx(say).version} runs natively.\n`);
    return;
  }
  const { version, device } = setUpTensorflow(libtensorflow, say);
  process.stdout.write(
    `TensorFlow ${version} runs on the ${device?.toUpperCase()}, and \`pipe run\` now uses it. \`--runtime onnx\` does not.\n`,
  );
}

export function addSetup(program: Command): void {
  program
    .command('setup')
    .description('install a native runtime, for this user (in ~/.pipe, or PIPE_HOME)')
    .addArgument(new Argument('<RUNTIME>').choices(['onnx', 'tensorflow']))
    .option('--libtensorflow <DIR>', "use this build of TensorFlow, such as conda-forge's, and download none")
    .action(setup);
}
