// Which weights of a stage's models train in an epoch, at what rate, and with which optimizer.
import { mapValues } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { matches, matching } from '../../common/patterns.ts';
import { withSpan } from '../../common/source.ts';
import type { PipelineNode, Plan } from '../../engine/node-type.ts';
import type { Network } from '../../models/network.ts';
import type { EpochSpec, OtherModel } from '../../training/epoch-spec.ts';
import { frozenBlocks, type ResolvedRule, resolveRules, unfrozenIn } from '../../training/freezing.ts';
import { MAIN_MODEL } from '../../training/objectives/objective.ts';
import { type Networks, qualified, qualifiedAll } from '../../training/objectives/task.ts';
import { checkTrainable } from '../../training/requirements.ts';
import type { FreezeOptions } from '../freeze.ts';
import type { TrainOptions } from './options.ts';

type Node = PipelineNode<TrainOptions>;
type OfModel = Pick<EpochSpec, 'trainable' | 'statistics' | 'evalBlocks' | 'undecayed'>;

export type Trainable = OfModel & Pick<EpochSpec, 'optimizer' | 'models'>;

function withoutRate({ lr: _, noDecay: __, ...rest }: TrainOptions['optimizer']): EpochSpec['optimizer'] {
  return rest;
}

interface TrainedModel {
  /** The epochs in which something changes. */
  changes: number[];
  inEpoch(epoch: number): OfModel;
}

function trainedModel(node: Node, plan: Plan, model: string, network: Network): TrainedModel {
  const { weights } = network;
  const { optimizer, freeze } = node.options.models?.[model] ?? node.options;
  const names = weights.map(({ name }) => name);
  const { lr, noDecay = [] } = optimizer ?? node.options.optimizer;
  // The stage's patterns are written for its own model, so they need not match in another.
  const exempt = optimizer
    ? within(['optimizer', 'noDecay'], () => matching(noDecay, names))
    : names.filter((name) => noDecay.some((pattern) => matches(pattern, name)));
  const stageRate = node.options.optimizer.lr;
  if (lr !== stageRate && stageRate === 0)
    throw new UserError("The schedule scales this rate as it does the stage's, which is 0. Raise that.", [
      'optimizer',
    ]);
  const rateScale = lr === stageRate ? 1 : lr / stageRate;

  const freezeNode = freeze && (plan.node(freeze.id) as PipelineNode<FreezeOptions>);
  let rules: ResolvedRule[];
  try {
    rules = freezeNode ? resolveRules(freezeNode.options, weights) : [];
  } catch (error) {
    throw withSpan(error, (freezeNode ?? node).locate);
  }
  const changes = [1, ...rules.map(({ fromEpoch }) => fromEpoch)].filter(
    (epoch) => epoch <= (node.options.epochs ?? epoch),
  );
  for (const epoch of changes) checkTrainable(network, unfrozenIn(rules, weights, epoch));

  function inEpoch(epoch: number): OfModel {
    const { trainable, statistics } = unfrozenIn(rules, weights, epoch, freezeNode?.options.liveStatistics);
    const evalBlocks = freezeNode?.options.evalMode ? frozenBlocks(weights, trainable) : [];
    const all = (some: readonly string[]): string[] => some.map((name) => qualified(model, name));
    return {
      trainable: qualifiedAll(
        model,
        mapValues(trainable, (scale) => scale * rateScale),
      ),
      statistics: all(statistics),
      evalBlocks: evalBlocks.length > 0 ? evalBlocks : undefined,
      undecayed: all(exempt.filter((name) => name in trainable)),
    };
  }
  return { changes, inEpoch };
}

/** Throws a UserError if an epoch would train nothing. */
export function trainableBy(
  node: Node,
  plan: Plan,
  networks: Networks,
  roles: Record<string, OtherModel>,
): (epoch: number) => Trainable {
  const { options } = node;
  const trained = { [MAIN_MODEL]: trainedModel(node, plan, MAIN_MODEL, networks[MAIN_MODEL]) } as Record<
    string,
    TrainedModel
  >;
  for (const name of Object.keys(roles).filter((each) => roles[each].role === 'trained'))
    trained[name] = within(['models', name], () => trainedModel(node, plan, name, networks[name]));

  function inEpoch(epoch: number): Trainable {
    const byModel = mapValues(trained, (model) => model.inEpoch(epoch));
    const all = Object.values(byModel);
    const models = mapValues(roles, (role, name): OtherModel => {
      const own = options.models?.[name]?.optimizer;
      return { ...role, optimizer: own && withoutRate(own), evalBlocks: byModel[name]?.evalBlocks };
    });
    return {
      optimizer: withoutRate(options.optimizer),
      models: Object.keys(models).length > 0 ? models : undefined,
      trainable: Object.assign({}, ...all.map(({ trainable }) => trainable)),
      statistics: all.flatMap(({ statistics }) => statistics),
      evalBlocks: byModel[MAIN_MODEL].evalBlocks,
      undecayed: all.flatMap(({ undecayed }) => undecayed),
    };
  }

  for (const epoch of Object.values(trained).flatMap(({ changes }) => changes)) {
    if (Object.keys(inEpoch(epoch).trainable).length > 0) continue;
    if (options.freeze)
      throw new UserError(`Every weight is frozen in epoch ${epoch}. Unfreeze some.`, ['freeze']);
    throw new UserError('The model has no weights to train.', ['model']);
  }
  return inEpoch;
}
