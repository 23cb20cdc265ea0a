import { Command } from 'commander';
import { wholeNumber, withStepFlags } from '../flags.ts';

export const peekCommand = withStepFlags(new Command('peek'))
  .description('show the class counts, and a few samples as the model will get them; trains nothing')
  .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
  .argument(
    '[NODE]',
    'a data node, or a trainEpoch node (default: the first of those that train, or else of the data)',
  )
  .option('--split <NAME>', 'default: the one that is trained on')
  .option('-n, --count <N>', 'how many samples', wholeNumber, 4)
  .option('--to <PATH>', 'for pictures and sound: the PNG file of the samples (default: peek.png)')
  .action(async (file, node, flags) => (await import('./peeking.ts')).showPeek(file, node, flags));
