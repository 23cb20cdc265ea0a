// One published checkpoint of each family, against transformers and timm. PIPE_TEST_PYTHON names a Python that has them.
import { join } from 'node:path';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { expectWithinTolerance, PRETRAINED, parityOf } from '../support/parity.ts';
import { createProject, launch } from '../support/project.ts';

const PYTHON = process.env.PIPE_TEST_PYTHON;

/** The rates other than 2e-5. With 0 there are no updates, and only the tiny models check that family's losses. */
const RATES = {
  // Training these three amplifies rounding past the tolerance, in PyTorch too. docs/pretrained.md has the figures.
  'timm/resnet18.a1_in1k': 2e-6,
  'microsoft/resnet-50': 0,
  'google/vit-base-patch16-224': 0,
  // Training it takes 10 GB.
  'FacebookAI/xlm-roberta-base': 0,
};

/** Training these takes minutes, and the tiny checkpoints have the same blocks. PIPE_TEST_LARGE=1 trains them too. */
const LARGE = [
  'google-bert/bert-base-uncased',
  'FacebookAI/roberta-base',
  'openai-community/gpt2',
  'HuggingFaceTB/SmolLM2-135M-Instruct',
  'facebook/dinov2-small',
];

const rateOf = (name) => (LARGE.includes(name) && !process.env.PIPE_TEST_LARGE ? 0 : (RATES[name] ?? 2e-5));

const PUBLISHED = [
  ['google-bert/bert-base-uncased', 'maskedLanguage'],
  ['distilbert/distilbert-base-uncased-finetuned-sst-2-english', 'classification'],
  ['FacebookAI/roberta-base', 'maskedLanguage'],
  ['FacebookAI/xlm-roberta-base', 'maskedLanguage'],
  ['sentence-transformers/all-MiniLM-L6-v2', 'similarity'],
  ['openai-community/gpt2', 'causalLanguage'],
  ['HuggingFaceTB/SmolLM2-135M-Instruct', 'causalLanguage'],
  ['google-t5/t5-small', 'textToText'],
  ['google/vit-base-patch16-224', 'pictureClassification'],
  ['facebook/dinov2-small', 'freshHead'],
  ['microsoft/resnet-50', 'pictureClassification'],
  ['timm/resnet18.a1_in1k', 'pictureClassification'],
];

const enlarged = (name, width) => sharp(join(PRETRAINED, 'pictures', name)).resize(width);

describe.skipIf(!PYTHON)(PYTHON ? 'the Hub' : 'the Hub (skipped: set PIPE_TEST_PYTHON)', () => {
  test.each(PUBLISHED)("'s %s computes as in its own library", async (name, task) => {
    const pictures = {
      'wide.jpg': await enlarged('wide.png', 641).jpeg().toBuffer(),
      'tall.png': await enlarged('tall.png', 203).png().toBuffer(),
    };
    const project = createProject(pictures);
    const words = [
      '-B',
      join(PRETRAINED, 'reference.py'),
      name,
      task,
      `${rateOf(name)}`,
      'expected.json',
      ...Object.keys(pictures),
    ];
    const { status, stderr } = await launch(PYTHON, words, { cwd: project.folder }).done;
    expect(status, stderr).toBe(0);

    const expected = JSON.parse(project.read('expected.json'));
    // With data of just two of its classes, the model would get a new head.
    const net = expected.pixels ? { data: undefined } : {};
    const weights = task === 'freshHead' ? project.path('headed') : `hf:${name}`;
    const gaps = await parityOf(weights, expected, { pictures: project.folder, net });
    console.log(name, gaps);
    expectWithinTolerance(gaps);
  });
});
