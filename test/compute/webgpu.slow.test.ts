// What only the webgpu runtime could get wrong. `npm run test:webgpu` runs it, on a GPU or on a software adapter.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test, vi } from 'vitest';
import { computeOptions } from '../../src/api/compute.ts';
import { mapValues, range } from '../../src/common/collections.ts';
import { startOnAdapter } from '../../src/compute/runtimes/webgpu/adapters.ts';
import { FUSIONS, lowerProgram } from '../../src/compute/runtimes/webgpu/lower.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { trace } from '../../src/compute/trace/tracer.ts';
import { runPipeline } from '../../src/engine/run.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { floats, ints, scalar, sizeOf } from '../../src/tensors/arrays.ts';
import { clipByNorm } from '../../src/training/optimizers/clipping.ts';
import { optimizers, slotOf, updateWeight } from '../../src/training/optimizers/index.ts';
import { clusters, npy, seeded } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { expectedOf, expectWithinTolerance, PRETRAINED, parityOf } from '../support/parity.ts';
import { createProject, launch, ROOT, reportOf } from '../support/project.ts';
import { runtimeNamed, TESTS_WEBGPU } from '../support/runtimes.ts';

function noise(shape, seed = 1) {
  const random = seeded(seed);
  return floats(
    shape,
    range(sizeOf(shape)).map(() => random() - 0.5),
  );
}

/** The outputs, and then the variables. */
async function resultsOn(runtime, program, inputs, variables = {}) {
  const session = (await runtimeNamed(runtime)).open(variables);
  const results = { ...(await session.run(program, inputs)), ...session.get(Object.keys(variables)) };
  session.close();
  return results;
}

/** Each number is within 1e-5 of the CPU's, or of `floor` if that is larger. One that is not finite must be the same. */
async function expectAsOnCpu(program, inputs, { variables, floor = 1, runtime = 'onnx' } = {}) {
  const found = await resultsOn('webgpu', program, inputs, variables);
  for (const [name, { values, ...spec }] of Object.entries(
    await resultsOn(runtime, program, inputs, variables),
  )) {
    expect(found[name], name).toMatchObject(spec);
    const isRight = (value, at) =>
      Number.isFinite(value)
        ? Math.abs(found[name].values[at] - value) <= 1e-5 * Math.max(floor, Math.abs(value))
        : Object.is(found[name].values[at], value);
    const wrong = values.findIndex((value, at) => !isRight(value, at));
    expect.soft(wrong, `${name}: ${found[name].values[wrong]} for ${values[wrong]}`).toBe(-1);
  }
  return found;
}

const eachOf =
  (functions) =>
  ({ x }) =>
    mapValues(functions, (compute) => compute(x));

/** An update by AdamW, with clipping, of weights of these shapes. Every third is exempt from decay. */
function adamOver(shapes) {
  const optimizer = optimizers.create(optimizers.choose('adamw'));
  const weights = Object.fromEntries(shapes.map((shape, at) => [`w${at}`, noise(shape, at)]));
  const slots = Object.entries(weights).flatMap(([name, weight]) =>
    optimizer.slots.map((slot) => [slotOf(name, slot), { ...weight, values: weight.values.map(Math.abs) }]),
  );
  const program = ({ stepSize, eps, shrink, ...given }, effects) => {
    const { norm, gradients } = clipByNorm(given, 1);
    for (const [at, [name, gradient]] of Object.entries(gradients).entries())
      updateWeight(optimizer, effects, name, {
        gradient,
        scalars: { stepSize, eps, shrink },
        decays: at % 3 > 0,
      });
    return { norm };
  };
  const inputs = {
    ...mapValues(weights, ({ shape }) => noise(shape, 99)),
    ...mapValues(optimizer.scalars(0.5, 3), scalar),
  };
  return { program, inputs, variables: { ...weights, ...Object.fromEntries(slots) } };
}

describe.skipIf(!TESTS_WEBGPU)('on webgpu', () => {
  // It comes first, since a process chooses its adapter once.
  test.runIf(process.platform === 'linux')("an adapter's place reaches the provider", () => {
    expect(() => startOnAdapter(99)).toThrow('adapterIndex 99 is out of range');
  });

  test('no function hides a NaN, or gives a number outside its domain', async () => {
    const named = [
      'relu',
      'relu6',
      'leakyRelu',
      'elu',
      'exp',
      'log',
      'log1p',
      'sqrt',
      'sigmoid',
      'softplus',
      'tanh',
      'erf',
      'sin',
      'cos',
      'sign',
      'round',
    ];
    const functions = {
      ...Object.fromEntries(named.map((name) => [name, tf[name]])),
      softmax: (x) => tf.softmax(tf.reshape(x, [2, 4])),
      logSoftmax: (x) => tf.logSoftmax(tf.reshape(x, [2, 4])),
      cube: (x) => tf.pow(x, 3),
      root: (x) => tf.pow(x, -0.5),
      power: (x) => tf.pow(x, x),
      pool: (x) => tf.maxPool(tf.reshape(x, [1, 2, 4, 1]), 2, 2, 'valid'),
    };
    await expectAsOnCpu(eachOf(functions), { x: floats([8], [1, Number.NaN, -2.5, 0, -1, 0.5, 1.5, 30]) });
  });

  test('small arguments keep their digits, and large angles their sines', async () => {
    const small = floats([5], [1e-9, -1e-6, 1e-3, 0.03, 0.04]);
    await expectAsOnCpu(
      eachOf({ tanh: tf.tanh, expm1: tf.expm1 }),
      { x: small },
      { floor: 0, runtime: 'reference' },
    );
    await expectAsOnCpu(eachOf({ sin: tf.sin, cos: tf.cos }), { x: floats([4], [-7, 100, 1023.5, 8000]) });
  });

  test('integers and truth values are moved and compared exactly', async () => {
    const positive = (x) => tf.greater(x, tf.scalar(0, 'int32'));
    const moves = {
      slice: (x) => tf.slice(x, [1, 1], [1, 2]),
      reverse: (x) => tf.reverse(x),
      transpose: (x) => tf.transpose(x),
      concat: (x) => tf.concat([x, x], 1),
      tile: (x) => tf.tile(x, [2, 1]),
      pad: (x) =>
        tf.pad(x, [
          [1, 0],
          [0, 1],
        ]),
      equal: (x) => tf.equal(x, tf.reverse(x)),
      where: (x) => tf.where(tf.equal(x, tf.reverse(x, 0)), x, tf.reverse(x)),
    };
    const x = ints([2, 3], [-3, 0, 7, 5, 2 ** 24 + 1, 7]);
    const arithmetic = { abs: tf.abs, neg: tf.neg, sign: tf.sign, argMax: (x) => tf.argMax(x, 0) };
    const exactly = { floor: 0, runtime: 'reference' };
    const { slice } = await expectAsOnCpu(eachOf({ ...moves, ...arithmetic }), { x }, exactly);
    expect(slice.values[0]).toBe(2 ** 24 + 1);
    await expectAsOnCpu(eachOf(mapValues(moves, (move) => (x) => move(positive(x)))), { x }, exactly);
  });

  test("a token table's gradient is right, and repeats byte for byte", async () => {
    const random = seeded(3);
    const ids = ints(
      [1100],
      range(1100).map(() => 280 + Math.floor(20 * random())),
    );
    const program = ({ rows, ids }) => ({ table: tf.unsortedSegmentSum(rows, ids, 300) });
    const inputs = { rows: noise([1100, 4]), ids };
    const first = await expectAsOnCpu(program, inputs);
    for (const _ of range(3)) expect(await resultsOn('webgpu', program, inputs)).toEqual(first);
    ids.values[7] = 300;
    await expect(resultsOn('webgpu', program, inputs)).rejects.toThrow('index 300, which is out of bounds');
  });

  test('long sums, which are taken in parts, are right', async () => {
    const program = ({ x, filter }) => {
      const loss = () => tf.div(tf.sum(tf.square(tf.conv2d(x, filter, 1, 'same'))), 1000);
      const { value, gradients } = valueAndGradients(loss, { filter });
      return { value, ...gradients };
    };
    await expectAsOnCpu(program, { x: noise([3, 38, 38, 2]), filter: noise([3, 3, 2, 4]) });
  });

  test.each([
    ['six channels', [2, 4, 4, 6], [3, 3, 6, 4]],
    ["an image of the filter's size", [2, 2, 2, 4], [2, 2, 4, 4]],
  ])("a convolution of %s, which the provider's own gets wrong, is right", async (_, image, filter) => {
    const program = ({ x, filter }) => ({ y: tf.conv2d(x, filter, 1, 'same') });
    await expectAsOnCpu(program, { x: noise(image), filter: noise(filter) });
  });

  test('weights that are updated together each get their own update', async () => {
    const { program, inputs, variables } = adamOver(range(80).map((at) => [1 + (at % 4), 1 + (at % 5)]));
    await expectAsOnCpu(program, inputs, { variables });
  });

  test('a hundred more weights add fewer than a hundred operators to an update', () => {
    const operatorsFor = (count) => {
      const { program, inputs, variables } = adamOver(range(count).map((at) => [2 + at]));
      const { graph } = trace(program, inputs, (name) => variables[name], FUSIONS);
      return lowerProgram(graph).model.nodes.filter(({ op }) => op !== 'Reshape').length;
    };
    expect(operatorsFor(110) - operatorsFor(10)).toBeLessThan(100);
  });

  test('a run that diverges fails as on the CPU', async () => {
    const nodes = basics({ train: { optimizer: { type: 'sgd', lr: 1e30 } } });
    const errorOn = async (runtime) =>
      (await inProcessProject().attempt(nodes, { runtime })).step('train@1').error;
    const wanted = (await errorOn('onnx')).split('\n')[0];
    expect(wanted).toMatch(/The loss is NaN/);
    expect(await errorOn('webgpu')).toContain(wanted);
  });

  test.each(['gpt2-causal', 'bert-pairs', 'resnet-basic'])(
    'the pretrained %s has the logits and losses of transformers',
    async (name) => {
      expectWithinTolerance(await parityOf(join(PRETRAINED, name), expectedOf(name), { runtime: 'webgpu' }));
    },
  );

  test('--device gpu trains, evaluates and predicts, and so does a program', async () => {
    const nodes = basics({
      valid: { type: 'validate', model: 'train', data: 'data' },
      sent: { type: 'export', model: 'train', to: 'model.safetensors' },
    });
    const library = `import { floats, loadModel } from '${pathToFileURL(join(ROOT, 'dist/index.js'))}';
      const model = await loadModel('model.safetensors', { device: 'gpu:0' });
      console.log((await model.forward(floats([1, 6], [1, 0, 0, 0, 0, 0]))).shape.join());
      await loadModel('model.safetensors', { device: 'gpu:99' }).catch(({ message }) => console.log(message));`;
    const files = { ...clusters(), 'new.npy': npy(noise([4, 6]).values, [4, 6]), 'program.mjs': library };
    const project = createProject({ ...files, 'pipeline.yaml': { nodes } });
    const report = await project.run('--device', 'gpu');
    expect([report.runtime, report.ran]).toEqual(['webgpu', expect.arrayContaining(['train@1', 'valid@1'])]);

    const predict = (device) =>
      project.pipe('predict', 'model.safetensors', 'new.npy', '--json', '--device', device);
    const [onGpu, onCpu] = [await predict('gpu'), await predict('cpu')];
    const rounded = ({ stdout }) => stdout.replaceAll(/\d\.\d+/g, (number) => Number(number).toFixed(3));
    expect([onGpu.status, rounded(onGpu)]).toEqual([0, rounded(onCpu)]);
    const { stdout } = await launch(process.execPath, ['program.mjs'], { cwd: project.folder }).done;
    expect(stdout).toMatch(/^1,3\n.*There is no gpu:99/);
  });

  test('steps that take the GPU unasked record it, and a run with nothing to do asks for none', async () => {
    const nodes = basics({ valid: { type: 'validate', model: 'train', data: 'data' } });
    const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes } });
    const chooseGpu = vi.fn(() => 'webgpu');
    const options = {
      ...computeOptions({ runtime: 'onnx', threads: 1 }),
      mode: 'run',
      store: openStore(project.path('artifacts')),
      chooseGpu,
    };
    const run = async () =>
      runPipeline(await loadPipeline(project.path('pipeline.yaml'), NODE_TYPES), options);
    const onGpu = (await run()).steps.filter(({ record }) => record.provenance.runtime === 'webgpu');
    expect(onGpu.map(({ id }) => id).sort()).toEqual(['train@1', 'valid@1']);
    expect(chooseGpu.mock.calls[0][0].parameters).toBe(6 * 8 + 8 + 8 * 3 + 3);
    chooseGpu.mockClear();
    await run();
    expect(chooseGpu).not.toHaveBeenCalled();
  });

  test('doctor trains on each adapter, and says why there is none', async () => {
    const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes: basics() } });
    const { autoGpu, runtimes } = JSON.parse((await project.pipe('doctor', '--json')).stdout);
    expect(autoGpu).toBe('webgpu');
    const [first] = runtimes.find(({ runtime }) => runtime === 'webgpu').devices;
    expect(first).toMatchObject({ device: 'gpu:0', works: true, name: expect.stringMatching(/\w/) });
    if (process.platform !== 'linux') return;
    const env = { VK_DRIVER_FILES: project.path('none.json') };
    const failed = reportOf(
      await project.start(['run', 'pipeline.yaml', '--device', 'gpu', '--json'], { env }).done,
    );
    expect(failed.step('train@1').error).toContain('Vulkan finds no GPU');
  });
});
