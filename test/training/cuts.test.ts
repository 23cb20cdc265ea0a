// Where a model is cut for its features, and which of its dropouts `evalMode` leaves on. Models are only traced here.
import { describe, expect, test } from 'vitest';
import { useComponents } from '../../src/common/registry.ts';
import { inOrder } from '../../src/compute/ir/graph.ts';
import { tf } from '../../src/compute/tf.ts';
import { traceAsWritten } from '../../src/compute/trace/tracer.ts';
import { architectures } from '../../src/models/architectures/index.ts';
import { chain } from '../../src/models/blueprint.ts';
import { dense } from '../../src/models/layers/modules.ts';
import { fromLayers } from '../../src/models/tfjs/architecture.ts';
import { planFeatures, planTrainingFeatures } from '../../src/training/features/plan.ts';
import { frozenBlocks, presets, resolveRules, unfrozenIn } from '../../src/training/freezing.ts';
import { losses } from '../../src/training/losses/index.ts';
import { classes, networkFrom, numbers, randomBatch, text } from '../support/networks.ts';

/** A block is worth storing if its feed-forward layer has about 500 units, however narrow it is. */
const UNITS = 512;
const STACK = { width: 8, heads: 2, layers: 2, feedForward: UNITS, dropout: 0.1 };
const BERT = { hidden_size: 8, num_attention_heads: 2, num_hidden_layers: 2, intermediate_size: UNITS };
const VIT = { ...BERT, image_size: 8, patch_size: 4, hidden_dropout_prob: 0.1 };
const FAMILIES = {
  bert: { ...BERT, attention_probs_dropout_prob: 0.2, classifier_dropout: 0.3 },
  roberta: { ...BERT, classifier_dropout: 0.3 },
  distilbert: { dim: 8, n_heads: 2, n_layers: 2, hidden_dim: UNITS },
  gpt2: { n_embd: 8, n_head: 2, n_layer: 2, n_inner: UNITS },
  llama: { ...BERT, tie_word_embeddings: true },
  t5: { d_model: 8, d_kv: 4, num_heads: 2, num_layers: 2, d_ff: UNITS },
  vit: VIT,
  dinov2: { ...VIT, intermediate_size: undefined, mlp_ratio: UNITS / 8 },
  resnet: { embedding_size: 64, hidden_sizes: [64, 64], depths: [1, 1], layer_type: 'basic' },
};

const PICTURES = { inputs: { image: numbers(8, 8, 3) }, targets: classes(3) };
const VECTORS = { inputs: { vector: numbers(1024) }, targets: classes(3) };
const TEXTS = { inputs: { tokens: text(9) }, targets: classes(3) };
const TAGS = { ...TEXTS, targets: { kind: 'tags', names: ['a', 'b'] } };
const PAIRS = { inputs: { tokens: { ...text(9), pair: 'apart' } }, targets: numbers(1) };
const WRITING = { inputs: {}, targets: text(9) };
const TRANSLATING = { ...TEXTS, targets: text(9) };

const pretrained = (type, columns, task) => ({
  ...columns,
  arch: { type: 'pretrained', family: { type, ...FAMILIES[type] }, task },
});
const transformer = (columns) => ({ ...columns, arch: { type: 'transformer', ...STACK } });
const RESNET = { ...PICTURES, arch: { type: 'resnet', depth: 8, widths: [64, 64, 64] } };
const MLP = { ...VECTORS, arch: { type: 'mlp', hidden: [1024, 8], dropout: 0.25 } };
const CLASSIFIER = pretrained('bert', TEXTS);

const component = (kind, type, implementation) => ({
  kind,
  component: { type, version: 'a hash', description: '', options: {}, create: () => implementation },
});

/** A frozen layer of many operations, then `mix`, and a head. */
const mixing = (mix) => (blueprint) => {
  const trunk = chain([dense(blueprint, 'wide', 1024, 8), mix, blueprint.layer('mixed', [8])]);
  blueprint.startBlock('head');
  const head = dense(blueprint, 'head', 8, 3);
  return { shape: [3], forward: ({ vector }, pass) => head(trunk(vector, pass), pass) };
};

const inOrderOf = (makeLayers) =>
  fromLayers(({ inputShape, ...purpose }) =>
    tf.sequential({ layers: [tf.layers.inputLayer({ inputShape }), ...makeLayers(purpose)] }),
  );

const PLUGINS = [
  component('architecture', 'plain', mixing(tf.relu)),
  component(
    'architecture',
    'centred',
    mixing((x) => tf.sub(x, tf.mean(x, 0, true))),
  ),
  component(
    'architecture',
    'nearest',
    mixing((x) => tf.gather(x, tf.cast(tf.greater(tf.sum(x, 1), 0), 'int32'))),
  ),
  component('architecture', 'wrapping', (blueprint, purpose) =>
    architectures.create(architectures.choose({ type: 'transformer', ...STACK }))(blueprint, purpose),
  ),
  component(
    'architecture',
    'kerasPictures',
    inOrderOf(({ outputs }) => [
      tf.layers.conv2d({ filters: 32, kernelSize: 5, padding: 'same', trainable: false }),
      tf.layers.dropout({ rate: 0.1 }),
      tf.layers.depthwiseConv2d({ kernelSize: 3, trainable: false }),
      tf.layers.globalAveragePooling2d({ name: 'pool' }),
      tf.layers.dropout({ rate: 0.2 }),
      tf.layers.dense({ units: outputs }),
    ]),
  ),
  component(
    'architecture',
    'kerasTexts',
    inOrderOf(({ tokens, outputs }) => [
      tf.layers.embedding({ inputDim: tokens, outputDim: 256 }),
      tf.layers.dense({ units: 8 }),
      tf.layers.globalAveragePooling1d(),
      tf.layers.dense({ units: outputs }),
    ]),
  ),
  component('layer', 'largest', {
    build: ({ shape }) => ({ shape: shape.slice(1), apply: (x) => tf.max(x, 1) }),
  }),
  component('loss', 'hinted', { takes: ['classes'], layers: ['layer1'], sum: tf.sum }),
];

const plugin = (type, columns) => ({ ...columns, arch: { type } });
const pooling = (pool) => ({
  ...TEXTS,
  arch: {
    type: 'sequential',
    layers: [{ type: 'embedding', size: 256 }, { type: 'dense', units: 8 }, pool, 'dense'],
  },
});

function networkOf(definition) {
  useComponents(PLUGINS);
  return networkFrom(definition);
}

/** The head trains, and so do the weights that match `unfreeze`. */
function frozen(
  { weights },
  { unfreeze, preset = 'frozenTrunk', epoch = 1, evalMode = true, liveStatistics },
) {
  const rules = unfreeze ? [{ unfreeze: [unfreeze].flat(), fromEpoch: 1, lrScale: 1 }] : [];
  const resolved = resolveRules({ preset: preset && presets.choose(preset), rules }, weights);
  const unfrozen = unfrozenIn(resolved, weights, epoch, liveStatistics);
  return { ...unfrozen, evalBlocks: evalMode ? frozenBlocks(weights, unfrozen.trainable) : undefined };
}

function planOf(definition, { task, split, spec, ...freezing } = {}) {
  const network = networkOf(definition);
  const loss = losses.schema.parse(task?.loss ?? 'crossEntropy');
  const whole = {
    output: 'output',
    batching: { batchSize: 10 },
    weight: 1,
    augment: [],
    views: 1,
    ...task,
    loss,
  };
  const { count = 100, lengths = [6, 4], inputs = definition.inputs } = split ?? {};
  const epoch = { ...frozen(network, freezing), tasks: [whole], span: { batches: count / 10 }, ...spec };
  return planTrainingFeatures({ model: network }, epoch, whole, {
    inputs,
    count,
    lengths: [[...lengths, count]],
  });
}

/** The refusal, or each cut with the text that it runs along. */
function cutsOf(plan) {
  if (typeof plan === 'string') return plan;
  return plan.cuts.map(({ name, along }) => (along ? `${name} along ${along}` : name)).sort();
}

const cutOf = (...given) => cutsOf(planOf(...given));

describe('the cut', () => {
  test.each([
    ['an mlp', MLP, ['relu2']],
    ['a resnet', RESNET, ['avgpool']],
    ['a vit', { ...PICTURES, arch: { type: 'vit', ...STACK } }, ['pooled']],
    ['a transformer', transformer(TEXTS), ['pooled']],
    ['layers on a text', pooling('globalAvgPool'), ['globalAvgPool1']],
    ['a decoder', transformer(WRITING), ['decoder.blocks.1 along previous']],
    ['an encoder and a decoder', transformer(TRANSLATING), ['decoder.blocks.1 along previous']],
    ['BERT', CLASSIFIER, ['(pooler)']],
    ["BERT's tagger", pretrained('bert', TAGS), ['bert.encoder.layer.1 along tokens']],
    ['RoBERTa', pretrained('roberta', TEXTS), ['(first token)']],
    ['DistilBERT', pretrained('distilbert', TEXTS), ['(first token)']],
    ["GPT-2's classifier", pretrained('gpt2', TEXTS), ['(features)']],
    ["Llama's classifier", pretrained('llama', TEXTS), ['(features)']],
    ['ViT', pretrained('vit', PICTURES), ['(features)']],
    ['DINOv2', pretrained('dinov2', PICTURES), ['(features)']],
    ["transformers' ResNet", pretrained('resnet', PICTURES), ['resnet.pooler']],
    ["a plugin's architecture", plugin('plain', VECTORS), ['mixed']],
    ['a quantized model', { ...RESNET, packed: { 'conv1.weight': { type: 'int8' } } }, ['avgpool']],
  ])('lies just before the head of %s', (_, definition, cuts) => {
    expect(cutOf(definition)).toEqual(cuts);
  });

  test.each([
    ['a resnet', RESNET, ['avgpool', 'layer2.0', 'layer1.0', 'cheap', 'trains']],
    ['BERT', CLASSIFIER, ['(pooler)', 'bert.encoder.layer.0 along tokens', 'trains', 'trains']],
    ['ViT', pretrained('vit', PICTURES), ['(features)', 'vit.encoder.layer.0', 'trains']],
    ['GPT-2', pretrained('gpt2', WRITING), ['transformer.h.0 along previous', 'trains']],
    ['Llama', pretrained('llama', WRITING), ['model.layers.0 along previous', 'trains']],
  ])('moves down as the blocks of %s unfreeze', (_, definition, byEpoch) => {
    const found = byEpoch.map((_, at) => `${cutOf(definition, { preset: 'gradual', epoch: at + 1 })}`);
    expect(found).toEqual(byEpoch);
  });

  test.each([
    [
      'both halves of T5 below its last block',
      pretrained('t5', TRANSLATING),
      { unfreeze: 'decoder.block.1.*', split: { lengths: [5, 5] } },
      ['decoder.block.0 along previous', 'encoder.block.1 along tokens'],
    ],
    [
      "T5's whole encoder, if its decoder trains",
      pretrained('t5', TRANSLATING),
      { unfreeze: 'decoder.*' },
      ['encoder.block.1 along tokens'],
    ],
    [
      'the encoder of a model that describes pictures',
      transformer({ ...PICTURES, targets: text(9) }),
      { unfreeze: 'decoder.*' },
      ['encoder.blocks.1'],
    ],
    [
      'each text of a pair',
      pretrained('bert', PAIRS, 'embedding'),
      { unfreeze: 'encoder.layer.1.*', task: { loss: 'mse' } },
      ['encoder.layer.0 along second', 'encoder.layer.0#2 along tokens'],
    ],
    [
      'the one input of several that the data has',
      transformer({ ...TEXTS, inputs: { ...TEXTS.inputs, ...PICTURES.inputs } }),
      { unfreeze: 'encoder.blocks.1.*', split: { inputs: PICTURES.inputs } },
      ['encoder.blocks.0'],
    ],
    [
      'the blocks below those with LoRA',
      { ...CLASSIFIER, lora: { rank: 2, weights: ['bert.encoder.layer.1.*'] } },
      { preset: 'additions' },
      ['bert.encoder.layer.0 along tokens'],
    ],
    [
      'adapters, prompts and LoRA that are frozen too',
      { ...CLASSIFIER, lora: 2, adapters: 2, prompts: 2 },
      {},
      ['(pooler)'],
    ],
    [
      'the layer that a head reads',
      {
        ...RESNET,
        targets: undefined,
        heads: { low: { targets: classes(2), layer: 'layer2' }, top: { units: 2 } },
      },
      { unfreeze: 'layer3.*', task: { output: 'low' } },
      ['layer2.0'],
    ],
    ['a layer that the loss reads too', RESNET, { task: { loss: 'hinted' } }, ['avgpool', 'layer1.0']],
    [
      'layers that a tf.layers model froze itself',
      plugin('kerasPictures', PICTURES),
      { preset: null },
      ['pool'],
    ],
    ['what lies before a live dropout', MLP, { evalMode: false }, ['relu1']],
  ])('takes in %s', (_, definition, options, cuts) => {
    expect(cutOf(definition, options)).toEqual(cuts);
  });

  test('of an evaluation takes no notice of dropout, and comes before live statistics', () => {
    const evaluated = (definition, changing) => {
      const network = networkOf(definition);
      const split = { inputs: definition.inputs, count: 10, lengths: [[6, 0, 10]] };
      return cutsOf(
        planFeatures(network, { output: 'output', layers: ['output'], changing }, definition, split),
      );
    };
    expect(evaluated(CLASSIFIER, ['classifier.weight'])).toEqual(['(pooler)']);
    expect(evaluated(RESNET, ['layer3.0.bn1.running_mean'])).toEqual(['layer2.0']);
  });

  test("counts the bytes of all that a decoder reads, also where that is the data's inputs", () => {
    const bytesFor = (lengths) => planOf(transformer(WRITING), { split: { lengths } }).bytes;
    const lengths = [
      [0, 30],
      [30, 0],
      [20, 10],
    ];
    expect(lengths.map(bytesFor)).toEqual(Array(3).fill(30 * STACK.width * 4));
  });
});

describe('features are refused', () => {
  const narrow = { ...CLASSIFIER.arch, family: { type: 'bert', ...BERT, intermediate_size: 8 } };
  const tied = { ...WRITING, arch: { type: 'transformer', ...STACK, tieEmbeddings: true } };
  const masked = pretrained('bert', { ...TEXTS, targets: { ...text(9), masked: 0.15 } });

  test.each([
    ['trains', 'all trains', RESNET, { preset: null }],
    ['trains', 'all trains, with augmentation', RESNET, { preset: null, task: { augment: [{}] } }],
    ['trains', 'the biases train', CLASSIFIER, { preset: 'bitfit' }],
    ['trains', 'LoRA trains', { ...CLASSIFIER, lora: 2 }, { preset: 'additions' }],
    ['trains', 'adapters train', { ...CLASSIFIER, adapters: 2 }, { preset: 'additions' }],
    ['trains', 'prompts train', { ...CLASSIFIER, prompts: 2 }, { preset: 'additions' }],
    ['trains', 'a tied table trains', tied, { unfreeze: 'decoder.embed_tokens.*' }],
    ['trains', "T5's table trains", pretrained('t5', TRANSLATING), { unfreeze: 'shared.*' }],
    [
      'trains',
      'centroids train',
      { ...RESNET, packed: { 'conv1.weight': { type: 'product', blockSize: 3, centroids: 4 } } },
      { unfreeze: '*.centroids' },
    ],
    ['dropout', 'frozen blocks have dropout', CLASSIFIER, { evalMode: false }],
    ['dropout', 'frozen statistics are live', RESNET, { evalMode: false, liveStatistics: true }],
    ['cheap', 'the blocks are narrow', { ...TEXTS, arch: narrow }, {}],
    ['cheap', 'the blocks are narrow, and have dropout', { ...TEXTS, arch: narrow }, { evalMode: false }],
    ['mixes', 'a layer reads the whole batch', plugin('centred', VECTORS), {}],
    ['mixes', 'a layer picks among the samples', plugin('nearest', VECTORS), {}],
    ['mixes', 'a tf.layers model averages padding', plugin('kerasTexts', TEXTS), {}],
    ['mixes', "a plugin's layer may read padding", pooling('largest'), {}],
    ['mixes', "a plugin's architecture may read padding", plugin('wrapping', TEXTS), {}],
    ['augments', 'samples are augmented', RESNET, { task: { augment: [{}] } }],
    ['augments', 'there are two views', RESNET, { task: { views: 2 } }],
    ['masks', 'tokens are masked', masked, {}],
    [
      'videos',
      'the inputs are videos',
      transformer({ ...PICTURES, inputs: { array: numbers(2, 4, 4, 1) } }),
      {},
    ],
    ['noise', 'there is R-Drop', CLASSIFIER, { spec: { rDrop: 1 } }],
    ['noise', 'there is quantization noise', RESNET, { spec: { quantNoise: {} } }],
    ['replicas', 'there are replicas', RESNET, { spec: { replicas: 2 } }],
    ['few', 'an epoch is short', RESNET, { spec: { span: { batches: 2 } } }],
    ['few', 'one batch is overfitted', RESNET, { task: { batching: { batchSize: 10, overfitBatches: 1 } } }],
    ['large', 'the split is huge', RESNET, { split: { count: 10 ** 8 } }],
  ])('as `%s` if %s', (refusal, _, definition, options) => {
    expect(cutOf(definition, options)).toBe(refusal);
  });
});

describe('evalMode', () => {
  /** The rate of each dropout that a training pass applies, in order. */
  function dropoutsOf(definition, freezing) {
    const network = networkOf(definition);
    const { evalBlocks } = frozen(network, freezing);
    const program = (inputs, effects) => ({
      output: network.outputs.output.forward(inputs, network.pass(effects, { training: true, evalBlocks })),
    });
    const specOf = (wanted) => network.weights.find(({ name }) => name === wanted);
    const batch = randomBatch({
      outputs: { output: { columns: definition === TAGGER ? TEXTS : definition } },
    });
    return inOrder(traceAsWritten(program, batch, specOf))
      .filter(({ op }) => op === 'Mask')
      .map(({ attributes }) => +(1 - attributes.probability).toFixed(2));
  }

  const TAGGER = pretrained('bert', TAGS);
  const BLOCK = [0.2, 0.1, 0.1];

  test.each([
    ['BERT, without it', CLASSIFIER, { evalMode: false }, [0.1, ...BLOCK, ...BLOCK, 0.3]],
    ["BERT's head", CLASSIFIER, {}, [0.3]],
    ["BERT's tagger", TAGGER, {}, [0.3]],
    ["BERT's last block", CLASSIFIER, { unfreeze: 'bert.encoder.layer.1.*' }, [...BLOCK, 0.3]],
    ["BERT's first block", CLASSIFIER, { unfreeze: 'bert.encoder.layer.0.*' }, [...BLOCK, 0.3]],
    ["BERT's embeddings", CLASSIFIER, { unfreeze: 'bert.embeddings.*' }, [0.1, 0.3]],
    ['blocks with LoRA', { ...CLASSIFIER, lora: 2 }, { preset: 'additions' }, [...BLOCK, ...BLOCK, 0.3]],
    ["RoBERTa's head", pretrained('roberta', TEXTS), {}, [0.3, 0.3]],
    ["DistilBERT's head", pretrained('distilbert', TEXTS), {}, [0.2]],
    ["GPT-2's last block", pretrained('gpt2', WRITING), { unfreeze: 'transformer.h.1.*' }, [0.1, 0.1, 0.1]],
    [
      "T5's decoder",
      pretrained('t5', TRANSLATING),
      { unfreeze: 'decoder.*' },
      Array(1 + 2 * 6 + 1).fill(0.1),
    ],
    ["ViT's head", pretrained('vit', PICTURES), {}, []],
    ["an mlp's head", MLP, {}, [0.25]],
    ['the head of a tf.layers model', plugin('kerasPictures', PICTURES), {}, [0.2]],
  ])('leaves on just the dropout of %s', (_, definition, freezing, rates) => {
    expect(dropoutsOf(definition, freezing)).toEqual(rates);
  });
});
