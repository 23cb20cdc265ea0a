import './bert.ts';
import './gpt2.ts';
import './llama.ts';
import './resnet.ts';
import './t5.ts';
import './vit.ts';

export { families } from '../family.ts';
