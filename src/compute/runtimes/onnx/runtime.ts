// Compiles programs for ONNX Runtime, and keeps them for the sessions of later epochs.

import { filterEntries, sum } from '../../../common/collections.ts';
import { hashOf } from '../../../common/identity.ts';
import { type Graph, inOrder } from '../../ir/graph.ts';
import { phase } from '../../profile.ts';
import type { Runtime, SessionOptions } from '../../program.ts';
import { trace } from '../../trace/tracer.ts';
import { compiledCache } from '../cache.ts';
import { acrossRanks } from '../ranks.ts';
import { checkpointed } from './checkpointing/index.ts';
import { fusedPlan, unfusedPlan } from './fused-optimizer/plan.ts';
import { byteLength, createWorkspace, type Workspace } from './fused-optimizer/workspace.ts';
import type { Executable, Library } from './library.ts';
import { MOST_WORKSPACE_BYTES } from './limits.ts';
import { lower } from './lower.ts';
import { FUSIONS } from './lower-fused.ts';
import { forOnnx } from './passes.ts';
import { type Compiled, type Compiler, openSession } from './session.ts';

/** Each compiled graph keeps its own working memory, so those that no session uses are kept to a few. */
const MOST_IDLE = 48;

/** Of all its operations' results together. It holds about a fifth of them at once. */
const LARGE_GRAPH_BYTES = 4 * 2 ** 30;

/** For a graph that the fused optimizer computes alone. ONNX Runtime refuses a model without outputs. */
const NOTHING: Executable = { run: async () => undefined, release: async () => undefined };

/** What a compiled graph depends on, besides the trace. */
interface Setting extends Pick<SessionOptions, 'constants' | 'gradientCheckpointing'> {
  hasWorkspace: boolean;
}

async function compileGraph(
  library: Library,
  traced: Graph,
  { hasWorkspace, constants, gradientCheckpointing: checkpointing }: Setting,
): Promise<Compiled> {
  const machine = await library.machine();
  const graph = forOnnx(traced, machine, new Set(constants));
  const plan = hasWorkspace && Object.keys(graph.writes).length > 0 ? fusedPlan(graph) : unfusedPlan(graph);
  const { model, sources, ports } = lower(plan.onnxResults, machine);
  const isLarge = sum(inOrder(graph).map(byteLength)) > LARGE_GRAPH_BYTES;
  const changed = checkpointing && checkpointed(sources, checkpointing.scale);
  const executable = ports.length > 0 ? await library.load(model, isLarge, changed?.rewrite) : NOTHING;
  return {
    executable,
    plan,
    sources: changed?.sources ?? sources,
    outputs: graph.outputs,
    ports,
    arrays: new Map(),
    machine,
  };
}

/** Gives nothing where a limit on virtual memory leaves no room for a workspace. */
function workspaceIfPossible(): Workspace | undefined {
  try {
    return createWorkspace();
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

export function onnxRuntime(library: Library): Runtime {
  const cache = compiledCache<Compiled>(MOST_IDLE, ({ executable }) => executable.release());
  const spareWorkspaces: Workspace[] = [];

  function compilerFor(
    workspace: Workspace | undefined,
    { constants, gradientCheckpointing }: SessionOptions = {},
  ): Compiler {
    let isOpen = true;
    const setting: Setting = { hasWorkspace: !!workspace, constants, gradientCheckpointing };
    const settingName = hashOf(setting);
    const compiler: Compiler = {
      compile: (program, inputs, specOf) =>
        phase('compiling', async () => {
          const { graph, fingerprint } = trace(program, inputs, specOf, FUSIONS);
          const key = `${fingerprint} ${settingName}`;
          return (
            cache.get(key, compiler) ?? cache.set(key, compiler, await compileGraph(library, graph, setting))
          );
        }),
      release() {
        cache.release(compiler);
        if (workspace && isOpen) spareWorkspaces.push(workspace);
        isOpen = false;
      },
    };
    return compiler;
  }

  return {
    name: library.name,
    checkpointsGradients: library.canRewrite,
    open(variables, options) {
      const constants = new Set(options?.constants);
      const changing = filterEntries(variables, (_, name) => !constants.has(name));
      const fits = sum(Object.values(changing).map(byteLength)) <= MOST_WORKSPACE_BYTES;
      const workspace = fits ? (spareWorkspaces.pop() ?? workspaceIfPossible()) : undefined;
      workspace?.clear();
      const fixed = filterEntries(variables, (_, name) => constants.has(name));
      const session = openSession(compilerFor(workspace, options), changing, fixed, workspace);
      return acrossRanks(session, variables, options?.ranks);
    },
    // ONNX Runtime gives its timings only when a model is released.
    flushProfile: cache.disposeIdle,
  };
}
