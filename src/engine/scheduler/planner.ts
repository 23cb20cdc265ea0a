// Runs every node's plan at once. Each waits for the results that it needs, so the graph unrolls as it runs.
// Before anything is trained, the data is loaded and every node is checked against it.

import { remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { upstreamOf } from '../../common/graph.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { useMemos } from '../../common/memos.ts';
import { mapAll, withSpan } from '../../common/source.ts';
import { checkClaims } from '../claims.ts';
import type { Context } from '../context.ts';
import type { Downloader } from '../downloads.ts';
import type { Outline, Pipeline, PipelineNode, Plan, Planner, Step } from '../node-type.ts';
import { memosIn } from '../store/memos.ts';
import { takeWinner } from '../winner.ts';
import { createStepList, type StepList } from './step-list.ts';
import { createResolver } from './steps.ts';

interface Phases {
  /** Nodes that make data and files from no model. They start at once, since the checks need their results. */
  early: Set<string>;
  /** Nodes whose outline needs a file that a later node writes, a winner, or a past run's model. Each is checked then. */
  deferred: Set<string>;
}

function phasesOf({ nodes, graph }: Pipeline): Phases {
  const [early, deferred] = [new Set<string>(), new Set<string>()];
  for (const { id, type, writers, recorded, optionsFrom } of nodes) {
    const upstream = upstreamOf(graph, id);
    if (['data', 'files'].includes(type.offers) && upstream.every((each) => early.has(each))) early.add(id);
    const readsLateFile = type.offers !== 'files' && writers.some((each) => !early.has(each));
    if (recorded || optionsFrom || readsLateFile || upstream.some((each) => deferred.has(each)))
      deferred.add(id);
  }
  return { early, deferred };
}

/** Throws a SourceError, with nothing trained, if a node does not fit its data. */
export async function planAll(
  context: Context,
  download: Downloader,
  ran: Map<string, Step>,
): Promise<{ steps: Step[]; plan: Plan }> {
  const { pipeline } = context;
  const resolver = createResolver(context, ran);
  const lists = new Map(pipeline.nodes.map((node) => [node.id, createStepList()]));
  const listOf = (id: string): StepList => lists.get(id) as StepList;
  const outlines = new Map<string, Promise<Outline | undefined>>();
  const shared = new Map<string, unknown>();
  const { early, deferred } = phasesOf(pipeline);
  let stepCount = 0;
  const memos = memosIn(context.store);
  useMemos(memos);

  const pointingAtNode = <T>(node: PipelineNode, work: Promise<T>): Promise<T> =>
    work.catch((error) => Promise.reject(withSpan(error, node.locate)));

  const settle = (node: PipelineNode): Promise<Step[]> =>
    plan.once(`winner ${node.id}`, () => takeWinner(node, plan));

  const plan: Plan = {
    pipeline,
    node: (id) => pipeline.graph.node(id),
    outline(id) {
      const node = plan.node(id);
      // Starting on a later turn keeps a long chain of outlines off the stack. A failed download fails the node's step.
      const make = (): Promise<Outline | undefined> =>
        settle(node)
          .then(() => download(node))
          .then(
            () => node.type.outline?.(node, plan),
            () => undefined,
          );
      return remember(outlines, id, () => pointingAtNode(node, make()));
    },
    epoch: (id, epoch) => listOf(id).epoch(epoch),
    steps: (id) => listOf(id).all(),
    read: resolver.read,
    once: <Value>(name: string, make: () => Value) => remember(shared, name, make) as Value,
    record: resolver.record,
    warn: context.warn,
    async result({ id, epoch }) {
      const chosen = typeof epoch === 'number' ? await plan.epoch(id, epoch) : undefined;
      if (chosen) return chosen;
      const steps = await plan.steps(id);
      const last = steps.find((step) => step.epoch === epoch) ?? steps[steps.length - 1];
      if (typeof epoch !== 'number' || last.epoch === epoch || !last.record) return last;
      throw new UserError(
        `There is no ${id}@${epoch}: that epoch was not reached, or not evaluated. The last is ${last.id}.`,
        [],
      );
    },
  };

  async function check(node: PipelineNode): Promise<void> {
    await plan.outline(node.id);
    if (node.type.check) await pointingAtNode(node, node.type.check(node, plan));
  }

  async function checkAll(): Promise<void> {
    const checkable = pipeline.nodes.filter(
      ({ id, feedback }) => ![id, ...feedback].some((each) => deferred.has(each)),
    );
    const isCheckable = (id: string): boolean => lists.has(id) && !deferred.has(id);
    const outcomes = await Promise.allSettled([...checkable.map(check), checkClaims(plan, isCheckable)]);
    mapAll(outcomes, (outcome) => {
      if (outcome.status === 'rejected') throw outcome.reason;
    });
  }

  function newStep(node: PipelineNode, epoch?: number): Step {
    const id = epoch === undefined ? node.id : `${node.id}@${epoch}`;
    return { id, node, epoch, status: 'unknown', seconds: 0 };
  }

  async function unroll(node: PipelineNode, checked: Promise<boolean>): Promise<void> {
    const list = listOf(node.id);
    try {
      if (!early.has(node.id)) {
        if (!(await checked)) return;
        // The outline of data, or of a past run's model, is its result. Waiting for it here would never end.
        const isOwnOutline = node.type.offers === 'data' || node.recorded;
        if (deferred.has(node.id) && !isOwnOutline) await plan.outline(node.id);
      }
      const chooser = await settle(node);
      const [absentUrl] = await download(node);
      const writers = await Promise.all(node.writers.map((id) => plan.result({ id })));
      const planner: Planner<unknown, unknown> = {
        ...plan,
        pass: list.pass,
        recall(recorded, revise) {
          const step = resolver.recall(newStep(node, recorded.epoch), recorded, revise);
          list.add(recorded.epoch, step);
          return step;
        },
        step(request) {
          if (++stepCount > LIMITS.steps) {
            throw new UserError(
              `The pipeline has more than ${limitText('steps')} steps, which is the limit.`,
              [],
            );
          }
          const step = resolver.resolve(
            { ...newStep(node, request.epoch), lastEpoch: request.lastEpoch },
            request,
            [...writers, ...chooser],
            absentUrl,
          );
          list.add(request.epoch, step);
          return step;
        },
      };
      await node.type.plan(node, planner);
    } catch (error) {
      list.add(undefined, Promise.resolve(resolver.fail(newStep(node), error)));
    } finally {
      // The nodes that come next may need the memory or the GPU.
      if (node.type.runsIn === 'program') await context.executor.release(node);
      list.close();
    }
  }

  const checks = checkAll();
  const checked = checks.then(
    () => true,
    () => {
      context.halted ??= { kind: 'mistake' };
      return false;
    },
  );
  await Promise.all(pipeline.nodes.map((node) => unroll(node, checked)));
  const steps = (await Promise.all(pipeline.nodes.map(({ id }) => plan.steps(id)))).flat();
  await checks;
  if (context.mode === 'run') await memos.save();
  return { steps, plan };
}
