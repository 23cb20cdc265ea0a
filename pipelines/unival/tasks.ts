// Four tasks in one form: an instruction, perhaps with a picture, a video or a sound, and the answer as text.
// The words and the digits are real. The videos and the sounds are generated here.
import { readFileSync } from 'node:fs';
import { defineReader, draw, type NdArray, type Random, z } from 'pipe-ml';

const DIGITS = ['zero', 'one', 'two', 'three', 'four', 'five', 'six', 'seven', 'eight', 'nine'];

function text(words: string) {
  return { kind: 'text', text: words, tokens: { type: 'words' } } as const;
}

function pixels(shape: number[], values: Uint8Array): NdArray {
  return { dtype: 'uint8', shape, values };
}

export const stressedVowels = defineReader({
  type: 'stressedVowels',
  description: 'From the CMU Pronouncing Dictionary: "vowel? c a t" is answered by "AE".',
  create: () => ({
    *read({ inputs: file }) {
      for (const line of readFileSync(file.path, 'utf8').split(/\r?\n/)) {
        // A second pronunciation is listed as `WORD(1)`, and does not match. So no word can be in two splits.
        const [, word, vowel] = /^([A-Z]{1,10}) .*?([A-Z]+)1/.exec(line) ?? [];
        if (!word) continue;
        yield {
          name: word,
          inputs: [text(['vowel?', ...word.toLowerCase()].join(' '))],
          target: text(vowel),
        };
      }
    },
  }),
});

export const namedDigits = defineReader({
  type: 'namedDigits',
  description: 'From the IDX files of MNIST: "digit?" and a picture are answered by "seven".',
  create: () => ({
    roles: ['images', 'labels'],
    *read({ images, labels }) {
      const [side, area] = [28, 28 * 28];
      const pictures = readFileSync(images.path).subarray(16); // After the header.
      for (const [at, digit] of readFileSync(labels.path).subarray(8).entries()) {
        yield {
          name: `${images.name}, picture ${at}`,
          inputs: [text('digit?'), pixels([side, side, 1], pictures.subarray(at * area, (at + 1) * area))],
          target: text(DIGITS[digit]),
        };
      }
    },
  }),
});

function anyOf<Value>(random: Random, choices: Record<string, Value>): [string, Value] {
  return draw.shuffled(random, Object.entries(choices))[0];
}

type Example = { input: NdArray | ReturnType<typeof sound>; answer: string };

/** A reader with no files. */
function generator(
  type: string,
  description: string,
  instruction: string,
  make: (random: Random) => Example,
) {
  return defineReader({
    type,
    description,
    options: { samples: z.int().min(1).describe('In each split.') },
    create: ({ samples }) => ({
      roles: [],
      *read(_, { split, random }) {
        for (let at = 0; at < samples; at++) {
          const { input, answer } = make(random(at));
          yield { name: `${split} ${at}`, inputs: [text(instruction), input], target: text(answer) };
        }
      },
    }),
  });
}

const [FRAMES, SIDE, SQUARE, SPEED] = [3, 14, 4, 3];
const COLOURS = { red: 0, green: 1, blue: 2 };
const DIRECTIONS = { left: [-1, 0], right: [1, 0], up: [0, -1], down: [0, 1] };

export const movingSquares = generator(
  'movingSquares',
  'Generated: "motion?" and a video of a square on noise are answered by "red moves left".',
  'motion?',
  (random) => {
    const [colour, channel] = anyOf(random, COLOURS);
    const [direction, step] = anyOf(random, DIRECTIONS);
    const values = Uint8Array.from({ length: FRAMES * SIDE * SIDE * 3 }, () => 40 * random());
    // Halfway it is near the middle. So "left" and "right" show the same frames, and only their order differs.
    const halfway = step.map(() => SPEED + Math.floor((SIDE - SQUARE - 2 * SPEED + 1) * random()));
    for (let frame = 0; frame < FRAMES; frame++) {
      const [left, top] = halfway.map((place, axis) => place + (frame - 1) * SPEED * step[axis]);
      for (let y = top; y < top + SQUARE; y++)
        for (let x = left; x < left + SQUARE; x++)
          values[((frame * SIDE + y) * SIDE + x) * 3 + channel] = 255;
    }
    return { input: pixels([FRAMES, SIDE, SIDE, 3], values), answer: `${colour} moves ${direction}` };
  },
);

const [RATE, SECONDS] = [8000, 0.2];
const HERTZ = { low: 400, high: 1600 };
const OCTAVES = { rises: 1, holds: 0, falls: -1 };

/** pipe makes a log-mel spectrogram of it. */
function sound(wave: Float32Array) {
  return {
    kind: 'sound',
    wave,
    rate: RATE,
    settings: { rate: RATE, window: 256, hop: 200, mels: 16 },
  } as const;
}

export const glidingTones = generator(
  'glidingTones',
  'Generated: "sound?" and a tone in noise are answered by "high tone falls".',
  'sound?',
  (random) => {
    const [pitch, hertz] = anyOf(random, HERTZ);
    const [glide, octaves] = anyOf(random, OCTAVES);
    const [middle, length] = [hertz * 2 ** (random() - 0.5), RATE * SECONDS];
    let phase = 0;
    const wave = Float32Array.from({ length }, (_, at) => {
      phase += (2 * Math.PI * middle * 2 ** (octaves * (at / length - 0.5))) / RATE;
      return 0.5 * Math.sin(phase) + 0.4 * (random() - 0.5);
    });
    return { input: sound(wave), answer: `${pitch} tone ${glide}` };
  },
);
