import { Argument, Command, Option } from 'commander';
import { UserError } from '../../common/errors.ts';
import { providerOf, RUNTIME_NAMES } from '../../compute/runtimes/index.ts';
import { log } from '../terminal/log.ts';

const runtimes = RUNTIME_NAMES.filter((name) => providerOf(name).setUp);
const options = runtimes.flatMap((owner) =>
  Object.entries(providerOf(owner).setupFlags ?? {}).map((flag) => ({ owner, option: new Option(...flag) })),
);

function setup(runtime: string, flags: Record<string, string>): void {
  const stray = options.find(({ owner, option }) => owner !== runtime && option.attributeName() in flags);
  if (stray) throw new UserError(`${stray.option.long} belongs to \`pipe setup ${stray.owner}\`.`);
  const result = providerOf(runtime).setUp?.((message) => log('info', message), flags);
  process.stdout.write(`${result}\n`);
}

export const setupCommand = new Command('setup')
  .description('install a native runtime, for this user (in ~/.pipe, or PIPE_HOME)')
  .addArgument(new Argument('<RUNTIME>').choices(runtimes))
  .action(setup);
for (const { option } of options) setupCommand.addOption(option);
